"""Reasons not to take a score at face value."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.models import schema_of
from dendrum.evaluation.tasks.base import Caution
from dendrum.evaluation.words import count, listing, named
from dendrum.fitting.later_rows import holds_dates
from dendrum.oob.decisions import is_tuned
from dendrum.schema.notices import Option

_FEW_ROWS = 100
_ENOUGH_TO_SCORE = 30
_LEAK_SAMPLE = 3000
# An evaluation tells these itself, and with figures.
_SUPERSEDED = ("rows_never_out_of_bag", "related_rows", "worse_on_later_rows")


def find_cautions(evaluation: Evaluation) -> list[Caution]:
    """Every caution that applies, with the serious ones first."""
    found = find_table_cautions(evaluation)
    if evaluation.has_scores:
        if evaluation.validation.method != "new rows":
            found += [one for check in (_lag, _untested, _tuning) for one in check(evaluation)]
        found += [*evaluation.predictions.cautions(), *_few_rows(evaluation)]
    return sorted(found, key=lambda caution: not caution.serious)


def find_table_cautions(evaluation: Evaluation) -> list[Caution]:
    """The cautions that would hold for any model of these rows."""
    found = [
        notice if isinstance(notice, Caution) else Caution(**vars(notice))
        for notice in evaluation.notices
        if notice.kind not in _SUPERSEDED
    ]
    if evaluation.validation.method == "none":
        found += _no_score(evaluation)
    elif evaluation.validation.method != "new rows":
        found += [*_later_rows(evaluation), *_related_rows(evaluation), *_leaks(evaluation)]
    return found


def _no_score(evaluation: Evaluation) -> Iterator[Caution]:
    if evaluation.data.weights is not None:
        yield Caution(
            "no_score",
            "The rows are the cells of a table, so a model that went without one would only know "
            "its rivals, and any score would be false.",
            "With whole numbers of cases as the weights, the cases can be held out instead.",
            serious=True,
        )


def _later_rows(evaluation: Evaluation) -> Iterator[Caution]:
    mixed, times = evaluation.mixed_dates, evaluation.validation.data.times
    if mixed is not None and times is not None:
        metric = mixed.predictions.metric
        yield Caution(
            "worse_on_later_rows",
            f"The model leans on the date {named(times.name)}, and does much worse on rows that "
            "are later than those it learnt from. So all figures here come from such rows. Only to "
            f"fill in dates among the known ones, expect {metric.in_sentence} to be "
            f"{metric.show(mixed.predictions.score)}.",
            column=str(times.name),
        )


def _lag(evaluation: Evaluation) -> Iterator[Caution]:
    periods = evaluation.validation.periods
    n_poor = sum(period.predictions.skill < 0 for period in periods)
    if evaluation.predictions.task == "regression" and 2 * n_poor > len(periods):
        yield Caution(
            "trailing_a_trend",
            f"In {n_poor} of the {len(periods)} periods, the model did worse than that period's "
            "own average. If the target follows a trend, trees can't extrapolate it.",
            "Predicting the change since the last known value often works better.",
        )


def _related_rows(evaluation: Evaluation) -> Iterator[Caution]:
    if (second := evaluation.new_groups) is not None:
        metric, new = evaluation.predictions.metric, second.validation.predictions
        yield Caution(
            "related_rows",
            f"Many rows share their {named(second.column)}. {metric.title} is "
            f"{metric.show(evaluation.predictions.score)} for known ones, whose other rows the "
            f"model has learnt, and {metric.show(new.score)} for new ones.",
            (
                "If you will predict new ones, go by the second score, and pass ",
                Option("groups", second.column, "the column as groups"),
                " to test in that way throughout.",
            ),
            second.column,
            serious=second.is_much_worse,
        )


def _leaks(evaluation: Evaluation) -> Iterator[Caution]:
    data, schema = evaluation.validation.data, schema_of(evaluation.model)
    rows = np.random.default_rng(evaluation.seed).permutation(np.flatnonzero(data.truth.weights))
    rows = rows[:_LEAK_SAMPLE]
    # A row's copies and relatives would be its neighbours in every column.
    whole = np.column_stack([evaluation.matrix[rows], data.truth.targets[rows]])
    groups = data.truth.groups
    rows = rows[~pd.DataFrame(whole if groups is None else groups[rows]).duplicated()]
    if len(rows) < _ENOUGH_TO_SCORE:
        return
    truth, second = data.truth.take(rows), evaluation.new_groups
    # An amount that changes slowly follows its date closely. That is no leak.
    explained = {second and second.column, None if data.times is None else data.times.name}
    names = [
        name
        for at, name in enumerate(schema.display_names)
        if name not in explained
        and not (truth.task == "regression" and holds_dates(name, schema.columns[at].kind))
        and truth.is_given_away_by(evaluation.matrix[rows, at])
    ]
    if names:
        subject = listing(list(map(named, names)))
        answer = named(data.origin.roles.get("event") or data.origin.roles["target"])
        yield Caution(
            "possible_leak",
            f"{subject} {'alone predicts' if len(names) == 1 else 'each predict'} {answer} almost "
            "perfectly. A column that is worked out from the answer, or known only afterwards, "
            "makes a model look far better than it will be in use.",
            ("If that is so here, fit again ", *_without(names[0]), "."),
            names[0],
            serious=True,
        )


def _without(name: str) -> tuple[str | Option, ...]:
    return "with ", Option("drop", name, f"X.drop(columns={name!r})")


def _few_rows(evaluation: Evaluation) -> Iterator[Caution]:
    if (number := evaluation.predictions.n_independent) < _FEW_ROWS:
        noun = "row" if evaluation.data.truth.groups is None else "distinct row"
        noun = noun if evaluation.data.groups is None else "group"
        yield Caution("little_data", f"With only {count(number, noun)}, every figure is rough.")


def _untested(evaluation: Evaluation) -> Iterator[Caution]:
    missed = evaluation.validation.data.n_rows - len(evaluation.validation.rows)
    if missed and evaluation.validation.method == "out-of-bag":
        more_trees = ("A larger ", Option("n_estimators", in_python="n_estimators"), " tests more.")
        yield Caution(
            "untested_rows",
            f"Every tree learnt from {count(missed, 'row')}, which the score therefore leaves out.",
            # A heavy row is in every tree, however many there are.
            more_trees if evaluation.data.weights is None else "",
        )


def _tuning(evaluation: Evaluation) -> Iterator[Caution]:
    if evaluation.validation.method == "later rows":
        if evaluation.tuned:
            yield Caution(
                "tuned_on_mixed_dates",
                "The settings were chosen by their out-of-bag score, which mixes rows of all "
                "dates. Other settings may suit later rows better.",
            )
    elif evaluation.tuned or is_tuned(evaluation.model.get_params(deep=False).get("threshold")):
        chosen = "settings were" if evaluation.tuned else "threshold was"
        yield Caution(
            "tuned_on_this_score",
            f"The {chosen} chosen as the best on these rows, so the score is a little hopeful.",
        )
