"""The commands, their flags and their help. Nothing slow is imported here."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dendrum._version import __version__
from dendrum.cli.parsing import (
    CommandParser,
    Parser,
    at_least,
    checked,
    number_or_word,
    read_numbers,
)

_EXAMPLES = {
    "fit": (
        "penguins.csv --target species -o penguins.dendrum --report penguins.html",
        "houses.xlsx --target price --drop address --categorical zip --tune",
        "churn.csv --target churn --tune --metric roc_auc --calibrate --threshold f1",
        "loans.csv --target status --positive bad --threshold 0.3 --falling income",
        "houses.xlsx --target price --model auto --effort 2",
        "policies.csv --target claims --exposure years --report claims.html",
        "sales.csv --target units --time date",
        "patients.csv --target days --event died --report patients.html",
        "trial.csv --target spent --treatment coupon --report trial.html",
        "iris.data --target -1 --model perceptron",
    ),
    "predict": (
        "penguins.dendrum new.csv -o predictions.csv",
        "houses.dendrum new.xlsx --id address --coverage 0.9",
        "churn.dendrum customers.csv --id customer --reasons 3",
        "patients.dendrum new.csv --times 365,730",
    ),
    "evaluate": (
        "penguins.dendrum test.csv",
        "churn.dendrum march.csv --by region --report march.html",
    ),
    "compare": ("penguins.csv --target species",),
    "outliers": ("penguins.csv -o scored.csv",),
    "impute": (
        "penguins.csv -o filled.csv --target species",
        "survey.csv -o filled.csv --no-target",
    ),
    "export": ("penguins.dendrum -o penguins.onnx",),
    "compile": ("",),
}
KIND_FLAGS = {
    "drop": "leave this column out",
    "numeric": "use this column, as numbers; other cells are missing",
    "categorical": "use this column, as categories",
    "datetime": "use this column, as dates; other cells are missing",
    "text": "use this column, as free text; only --model auto can",
}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Read the command line, or exit with help or with what is wrong."""
    examples = "".join(
        f"\n  dendrum {name} {lines[0]}".rstrip() for name, lines in _EXAMPLES.items()
    )
    parser = Parser(
        prog="dendrum",
        description="From a table to a tested model, a report and predictions.",
        epilog=f"examples:{examples}\n\n`dendrum COMMAND --help` lists a command's flags.",
    )
    parser.add_argument("--version", action="version", version=f"dendrum {__version__}")
    commands = parser.add_subparsers(
        title="commands",
        dest="command",
        required=True,
        metavar="COMMAND",
        parser_class=CommandParser,
    )
    for name, usage, declare in (
        ("fit", "DATA --target COLUMN", _fit),
        ("predict", "MODEL DATA", _predict),
        ("evaluate", "MODEL DATA", _evaluate),
        ("compare", "DATA --target COLUMN", _compare),
        ("outliers", "DATA", _outliers),
        ("impute", "DATA -o FILE (--target COLUMN | --no-target)", _impute),
        ("export", "MODEL -o FILE.onnx", _export),
        ("compile", "", _compile),
    ):
        command = commands.add_parser(
            name,
            help=declare.__doc__,
            description=declare.__doc__,
            usage=f"dendrum {name} {usage}".rstrip() + " [options]",
            epilog="examples:" + "".join(f"\n  dendrum {name} {line}" for line in _EXAMPLES[name]),
        )
        declare(command)
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    return parser.parse_args(arguments or ["--help"])


def _fit(command: Parser) -> None:
    """Train a model, and say how well it does on unseen rows."""
    _training_data(command)
    add = command.add_argument
    models = ("forest", "auto", "extra-trees", "tree", "perceptron", "adaline")
    meaning = "the kind of model (default: forest); auto is the most accurate"
    add("--model", choices=models, help=meaning)
    add("-o", "--output", type=Path, metavar="MODEL", help="save the model here")
    _report(command)
    meaning = "fit the target's counts as rates for each unit of this, with --model auto"
    add("--exposure", metavar="COLUMN", help=meaning)
    add("--tune", action="store_true", help="search for a forest's best settings")
    meaning = "a cell that means no event; every other is a cause (repeatable)"
    _event(command).add_argument("--censored", action="append", metavar="CELL", help=meaning)
    _treatment(command)
    _json(command)
    _settings(command)
    _cluster(command)
    _reading(command)


def _predict(command: Parser) -> None:
    """Predict each row of a table, as CSV."""
    _model_file(command)
    _data_file(command)
    add = command.add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="write here, not to standard output")
    add("--id", action="append", default=[], metavar="COLUMN", help="copy this column (repeatable)")
    add(
        "--coverage",
        type=checked(float, lambda share: 0 < share < 1, "between 0 and 1, such as 0.9"),
        metavar="SHARE",
        help="add an interval, or a set of classes, that is right for this share of rows",
    )
    add("--by-class", action="store_true", help="make the sets right that often for each class")
    meaning = "quantile (default) is skewed as the errors are; spread is symmetric"
    add("--interval", choices=("spread", "quantile"), help=meaning)
    add(
        "--reasons",
        type=at_least(1),
        metavar="N",
        help="add the N columns that moved each prediction most, with their values",
    )
    meaning = "for a survival forest: the times to give survival at, such as 365,730"
    times = checked(read_numbers, lambda times: all(0 <= t < 1e308 for t in times), "like 365,730")
    add("--times", type=times, action="extend", default=[], metavar="TIMES", help=meaning)
    _jobs(command)
    _reading(command)


def _evaluate(command: Parser) -> None:
    """Score a saved model on new rows, and check whether they have drifted."""
    _model_file(command)
    _data_file(command)
    add = command.add_argument
    add("--target", metavar="COLUMN", help="the answers (default: as in training)")
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add("--exposure", metavar="COLUMN", help="for a model of rates (default: as in training)")
    _report(command)
    _event(command)
    _metric(command)
    _json(command)
    _jobs(command)
    _reading(command)


def _compare(command: Parser) -> None:
    """Score every kind of model on the same folds."""
    _training_data(command)
    _json(command)
    _settings(command)
    _reading(command)


def _outliers(command: Parser) -> None:
    """Score how far each row stands out, and say why."""
    add = command.add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="write here, not to standard output")
    add("--reasons", type=at_least(1), default=3, metavar="N", help="columns to name (default: 3)")
    _whole_table(command, n_trees=300)


def _impute(command: Parser) -> None:
    """Fill the gaps of a table."""
    add = command.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="write here")
    either = command.add_mutually_exclusive_group().add_argument
    meaning = "a column that a model will predict: it is copied, and neither used nor filled"
    either("--target", action="append", default=[], metavar="COLUMN", help=meaning)
    either("--no-target", action="store_true", help="no column is to be predicted, so use them all")
    meaning = "draw each fill from one of N similar rows, so that the columns keep their spread"
    add("--donors", type=at_least(0), default=0, metavar="N", help=meaning)
    _whole_table(command, n_trees=100)


def _whole_table(command: Parser, n_trees: int) -> None:
    _data_file(command)
    meaning = f"trees in a forest (default: {n_trees})"
    command.add_argument("--trees", type=at_least(1), default=n_trees, metavar="N", help=meaning)
    _seed(command)
    _jobs(command)
    _columns(command)
    _reading(command)


def _export(command: Parser) -> None:
    """Write a saved model as ONNX."""
    _model_file(command)
    add = command.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE.onnx", help="write here")


def _compile(command: Parser) -> None:
    """Compile everything now, so that no later run waits."""


def _model_file(command: Parser) -> None:
    command.add_argument("model_file", type=Path, metavar="MODEL", help="a file from `fit -o`")


def _data_file(command: Parser) -> None:
    formats = "CSV or other delimited text (also .gz), .xlsx or .parquet"
    command.add_argument("data", type=Path, metavar="DATA", help=formats)


def _report(command: Parser) -> None:
    add = command.add_argument
    add("--report", type=Path, metavar="FILE.html", help="write a report here")
    meaning = "show this column beside the report's worst rows (repeatable)"
    add("--id", action="append", default=[], metavar="COLUMN", help=meaning)
    add("--by", metavar="COLUMN", help="also score the rows of each value of this column")


def _json(command: Parser) -> None:
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def _jobs(group: Any) -> None:
    threads = checked(int, bool, "a whole number other than 0")
    group.add_argument(
        "--jobs", type=threads, default=-1, metavar="N", help="threads (default: every core)"
    )


def _training_data(command: Parser) -> None:
    _data_file(command)
    command.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    command.add_argument(
        "--task", choices=("classification", "regression"), help="default: judged from the target"
    )
    add = _columns(command)
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add("--groups", metavar="COLUMN", help="test related rows together, such as a patient's")
    add("--time", metavar="COLUMN", help="test on later rows than the model learns from")
    _metric(command)


def _columns(command: Parser) -> Any:
    about = "A COLUMN is a name or a position: 1 is the first, -1 the last."
    add = command.add_argument_group("columns", about).add_argument
    for name, meaning in KIND_FLAGS.items():
        meaning += " (repeatable)"
        add(f"--{name}", action="append", default=[], metavar="COLUMN", help=meaning)
    return add


def _event(command: Parser) -> argparse._ArgumentGroup:
    about = "The --target is the time until an event, or until a row was last seen without it."
    group = command.add_argument_group("survival", about)
    meaning = "1, true or yes for the event; or 0 for none, and 1, 2, ... for competing causes"
    group.add_argument("--event", metavar="COLUMN", help=meaning)
    group.add_argument("--event-value", metavar="CELL", help="which of two cells is the event")
    return group


def _treatment(command: Parser) -> None:
    about = "Estimate how much a treatment changes the --target, and for whom."
    add = command.add_argument_group("effects", about).add_argument
    add("--treatment", metavar="COLUMN", help="one of two arms, or an amount such as a dose")
    add("--treated", metavar="CELL", help="the treated arm, if that isn't evident")
    meaning = "each row's known chance of being treated, or one for all, such as 0.5"
    add("--propensity", type=_column_or_chance, metavar="COLUMN", help=meaning)


def _column_or_chance(text: str) -> str | float:
    return float(text) if re.fullmatch(r"0?\.\d+", text) else text


def _metric(command: Parser) -> None:
    meaning = "the score to go by: roc_auc, f1, mae or any scikit-learn scorer"
    command.add_argument("--metric", metavar="NAME", help=meaning)
    meaning = "of two classes, the one to catch (default: evident for 1, yes or true)"
    command.add_argument("--positive", metavar="LABEL", help=meaning)


def _settings(command: Parser) -> None:
    group = command.add_argument_group("model settings")
    for flag, metavar, meaning in (
        ("--trees", "N", "trees in a forest, or auto (default: 100)"),
        ("--max-depth", "N", "the most splits from a tree's root to a leaf"),
        ("--min-samples-leaf", "N", "the fewest rows in a leaf (default: 1)"),
        ("--max-features", "N", "columns tried at a split: a count, a share, sqrt or log2"),
        ("--max-samples", "N", "rows drawn for each tree of a forest: a count or a share"),
        ("--criterion", "NAME", "gini, entropy; squared_error, absolute_error, poisson"),
        ("--class-weight", "balanced", "make rare classes count as much as common ones"),
        ("--effort", "N", "for --model auto: 2 is slower and more accurate (default: 1)"),
        ("--eta", "RATE", "a linear model's learning rate"),
        ("--epochs", "N", "a linear model's passes over the rows (default: 50)"),
    ):
        group.add_argument(flag, type=number_or_word, metavar=metavar, help=meaning)
    for flag, verb in (("--rising", "falls"), ("--falling", "rises")):
        meaning = f"the prediction never {verb} as this column grows (repeatable)"
        group.add_argument(flag, action="append", metavar="COLUMN", help=meaning)
    meaning = "use a date's weekday, season and hour always, or never (default: if they matter)"
    group.add_argument("--calendar", action=argparse.BooleanOptionalAction, help=meaning)
    meaning = "correct a forest's probabilities on its out-of-bag rows"
    group.add_argument("--calibrate", action="store_const", const=True, help=meaning)
    meaning = "predict the --positive class from this probability, or tune it, as with f1"
    group.add_argument("--threshold", type=number_or_word, metavar="VALUE|METRIC", help=meaning)
    folds = at_least(2)
    group.add_argument("--folds", type=folds, metavar="N", help="folds, or periods (default: 5)")
    _seed(group)
    _jobs(group)


def _seed(group: Any) -> None:
    seed = checked(int, lambda number: 0 <= number < 2**63, "a whole number from 0 to 2**63 - 1")
    group.add_argument("--seed", type=seed, default=0, metavar="N", help="default: 0")


def _cluster(command: Parser) -> None:
    about = "Grow a forest with Dask. DATA may then be a quoted pattern: 'data/*.parquet'."
    group = command.add_argument_group("on a cluster", about)
    add = group.add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="use a running cluster, such as tcp://HOST:8786")
    workers = at_least(1)
    add("--workers", type=workers, metavar="N", help="start this many workers on this machine")
    meaning = "for each worker thread, such as 2GB (default: what it can spare)"
    group.add_argument("--memory-budget", metavar="SIZE", help=meaning)


def _reading(command: Parser) -> None:
    add = command.add_argument_group("reading the file", "Most files need none.").add_argument
    add("--separator", metavar="CHARACTER", help="one character, tab or space")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the columns have names")
    add("--skip", type=int, metavar="N", help="lines above the table")
    meaning = "lines to leave out, such as 2-3,57,900- or ragged; none keeps rows like notes"
    add("--skip-lines", metavar="LINES", help=meaning)
    meaning = 'whether a " encloses cells, or is plain text'
    add("--quotes", action=argparse.BooleanOptionalAction, help=meaning)
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="how to read 01/02/03")
    add("--last-year", type=int, metavar="YEAR", help="the latest year that two digits can mean")
    add("--clock", choices=("h:mm", "m:ss"), help="how to read 53:29")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the largest visible one)")
    meaning = "a cell that means missing, such as -999 (repeatable)"
    add("--missing", action="append", default=[], metavar="CELL", help=meaning)
    # A saved model knows the kinds of its columns, so there these flags only let strays through.
    for name, values in (("numeric", "numbers"), ("datetime", "dates")):
        if command.get_default(name) is None:
            meaning = f"treat this column's cells that aren't {values} as missing (repeatable)"
            add(f"--{name}", action="append", default=[], metavar="COLUMN", help=meaning)
