"""What the commands that train share: reading the data, saying what was decided, and fitting."""

import shutil
import textwrap
from argparse import Namespace
from dataclasses import replace
from typing import Any

from sklearn.exceptions import ConvergenceWarning

import dendrum
from dendrum.cli.dataset import DataFile, Roles, read_data_file
from dendrum.cli.files import reading_options
from dendrum.cli.recipe import OUT_OF_BAG, Recipe
from dendrum.cli.terminal import harmless, is_terminal, notify, show
from dendrum.evaluation import models
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.intervals import calibrate_on_later_rows
from dendrum.evaluation.training import evaluate_training
from dendrum.evaluation.words import count, listing
from dendrum.schema.notices import collecting

_MOST_NAMES = 100


def read_data(flags: Namespace) -> DataFile:
    """Read the data, and say how before the long work starts."""
    return announce(read_data_file(flags.data, reading_options(flags), read_roles(flags)), flags)


def read_roles(flags: Namespace) -> Roles:
    """The parts that the flags give to columns."""
    return Roles(**{name: value for name, value in vars(flags).items() if name in Roles._fields})


def fit_and_test(file: DataFile, recipe: Recipe, client: Any = None) -> Evaluation:
    """Fit the model to keep, on a Dask ``client``'s workers if there is one, and test it."""
    model, data = recipe.prepare(file)
    settings = {"oob_score": True, "verbose": int(recipe.plan.verbose)}
    if is_forest := recipe.name in OUT_OF_BAG:
        model.set_params(**{k: v for k, v in settings.items() if k in model.get_params()})
    tuned = {}
    with collecting() as notices:
        if recipe.tune:
            chosen = data.truth.chosen
            search = dendrum.OOBSearch(model, scoring=chosen and (chosen.scorer or chosen.name))
            search.fit(data.X, **data.fit_arguments())
            model, tuned = search.best_estimator_, search.best_params_
        elif client is not None:
            dendrum.dask.fit(model, data.X, client=client, **data.fit_arguments())
        else:
            models.fit(model, data.X, data.fit_arguments())
    if is_forest:
        model.set_params(verbose=0)
    evaluation = evaluate_training(model, data, recipe.plan)
    calibrate_on_later_rows(model, evaluation.validation)
    if recipe.name == "perceptron":
        # On real data it nearly always errs to the end, and its averaged weights are made for that.
        notices = [one for one in notices if one.category is not ConvergenceWarning]
    return replace(evaluation, tuned=tuned, notices=tuple(notices))


def announce(file: DataFile, flags: Namespace) -> DataFile:
    """Say how the data was read."""
    for notice in file.data.origin.notices:
        notify(notice)
    if not flags.json:
        _show_decisions(file)
        return file
    for reason, number in file.data.origin.dropped.items():
        notify(f"Dropped {count(number, 'row')} with {reason}.")
    return file


def decisions(file: DataFile) -> dict[str, Any]:
    """What was decided about the data, for ``--json``."""
    origin, truth = file.data.origin, file.data.truth
    return {
        "task": truth.task,
        **origin.roles,
        **truth.facts(),
        "rows": file.n_rows,
        "dropped_rows": sum(origin.dropped.values()),
        "features": file.table.features,
        "ignored": origin.ignored,
    }


def show_fact(label: str, text: str) -> None:
    """Print one line of a summary."""
    line = f"{label:<13}{harmless(text)}"
    # A program that reads the output is better served by whole lines.
    width = shutil.get_terminal_size().columns if is_terminal() else len(line)
    for part in textwrap.wrap(line, width, subsequent_indent=" " * 13):
        show(part)


def _show_decisions(file: DataFile) -> None:
    table, origin = file.table, file.data.origin
    dropped = [f"{number:,} with {reason}" for reason, number in origin.dropped.items()]
    show_fact("Target", origin.roles["target"])
    show_fact("Task", f"{file.data.truth.task} ({origin.task_reason})")
    show_fact("Rows", f"{file.n_rows:,}" + (f" (dropped {listing(dropped)})" if dropped else ""))
    if "time" in origin.roles:
        show_fact("Time", f"{origin.roles['time']} (tested on later rows than it learns from)")
    for kind in ("numeric", "categorical", "datetime", "text"):
        if names := [name for name, found in table.features.items() if found == kind]:
            show_fact(kind.capitalize(), listing(names, _MOST_NAMES))
    if ignored := [f"{name} ({reason})" for name, reason in table.ignored.items()]:
        show_fact("Ignored", listing(ignored, _MOST_NAMES))
