"""The columns that ``dendrum predict`` writes for each task."""

from argparse import Namespace
from collections.abc import Callable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dendrum._arrays import Floats
from dendrum.cli.csv_output import text_for
from dendrum.cli.saved import SavedModel
from dendrum.model import conformal
from dendrum.model.base import Task
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.kinds.survival import FittedSurvival

_NEEDS_OUT_OF_BAG = (
    "--coverage needs a forest with out-of-bag scores, as `dendrum fit` makes with "
    "--model forest, auto or extra-trees."
)


class Output(NamedTuple):
    """The names of some columns, and a function from rows to the cells of each."""

    names: list[str]
    compute: Callable[[pd.DataFrame], list[Any]]


def choose_output(saved: SavedModel, flags: Namespace) -> Output:
    """What to write for a model. Flags that it can't serve are refused before any row is read."""
    task = saved.record.task
    if flags.by_class and task != "classification":
        raise ValueError("--by-class is for sets of classes, and this model is a regression.")
    if flags.interval and task == "classification":
        raise ValueError("--interval is for a regression, and this model predicts classes.")
    if flags.coverage is None and (flags.by_class or flags.interval):
        flag = "--by-class" if flags.by_class else "--interval"
        raise ValueError(f"{flag} needs a --coverage, such as 0.9.")
    has_ranges = {"predict_set", "predict_interval"}.intersection(saved.record.methods)
    if flags.coverage is not None and not has_ranges:
        if isinstance(saved.record, FittedAuto):
            raise ValueError("--coverage doesn't apply to rates, whose spread depends on exposure.")
        raise ValueError(_NEEDS_OUT_OF_BAG)
    if flags.times and task != "survival":
        raise ValueError("--times needs a survival forest, as `dendrum fit --event` makes.")
    return _OUTPUTS[task](saved, flags)


def _check_coverage(saved: SavedModel, flags: Namespace) -> None:
    if (calibration := saved.record.calibration) is None:
        raise ValueError(_NEEDS_OUT_OF_BAG)
    conformal.highest_score(calibration, flags.coverage)
    conformal.check_kept(calibration, by_class=flags.by_class, method=flags.interval)


def _values(saved: SavedModel, flags: Namespace) -> Output:
    model, method = saved.predictor, {"method": flags.interval} if flags.interval else {}
    if flags.coverage is None:
        return Output(["prediction"], lambda X: [model.predict(X).tolist()])
    _check_coverage(saved, flags)

    def compute(X: pd.DataFrame) -> list[Any]:
        ends = model.predict_interval(X, flags.coverage, **method)
        return [model.predict(X).tolist(), *ends.T.tolist()]

    return Output(["prediction", "lower", "upper"], compute)


def _classes(saved: SavedModel, flags: Namespace) -> Output:
    model, record, as_text = saved.predictor, saved.record, text_for(flags.output)
    cells = {label: as_text(str(label)) for label in saved.classes}
    if "predict_proba" not in record.methods:
        return Output(["prediction"], lambda X: [map(cells.get, model.predict(X).tolist())])
    names = ["prediction", *(f"probability_{label}" for label in cells)]
    if flags.coverage is not None:
        _check_coverage(saved, flags)
        names.append("set")

    def compute(X: pd.DataFrame) -> list[Any]:
        # The label follows from the probabilities, which spares a walk of the trees.
        shares = model.predict_proba(X)
        labels = np.array(list(cells.values()), object)[record.decision.choose(shares)]
        if flags.coverage is None:
            return [labels, *shares.T.tolist()]
        sets = model.predict_set(X, flags.coverage, by_class=flags.by_class)
        allowed = [as_text("|".join(map(str, compress(cells, row)))) for row in sets.tolist()]
        return [labels, *shares.T.tolist(), allowed]

    return Output(names, compute)


def _survival(saved: SavedModel, flags: Namespace) -> Output:
    model, record = saved.predictor, saved.record
    assert isinstance(record, FittedSurvival)
    if flags.times and record.curves is None:
        raise ValueError("--times needs curves, but this model was fitted with low_memory=True.")
    times = list(dict.fromkeys(flags.times or saved.layout.get("times", [])))
    rivals = record.causes.tolist() if len(record.causes) > 1 else []
    curves = ["survival", *(f"incidence_{cause}" for cause in rivals)]

    def compute(X: pd.DataFrame) -> list[Any]:
        columns = [model.predict(X)[:, None]]
        columns += [model.predict_survival_function(X, times=times)] if times else []
        if times and rivals:
            columns.append(model.predict_cumulative_incidence(X, times=times).reshape(len(X), -1))
        return _with_gaps(np.hstack(columns))

    return Output(["risk", *(f"{one}_{time:.15g}" for one in curves for time in times)], compute)


def _effects(saved: SavedModel, flags: Namespace) -> Output:
    if flags.interval:
        raise ValueError("--interval is for a regression, and this model estimates effects.")
    model, coverage = saved.predictor, () if flags.coverage is None else (flags.coverage,)

    def compute(X: pd.DataFrame) -> list[Any]:
        return _with_gaps(np.column_stack([model.predict(X), model.predict_interval(X, *coverage)]))

    return Output(["effect", "lower", "upper"], compute)


def _with_gaps(table: Floats) -> list[Any]:
    """The columns of a table, with an empty cell for each figure that is unknown."""
    return np.where(np.isnan(table), "", table.astype(object)).T.tolist()


def _outliers(saved: SavedModel, flags: Namespace) -> Output:
    def compute(X: pd.DataFrame) -> list[Any]:
        scores = saved.predictor.score_samples(X)
        return [np.where(scores < saved.predictor.offset_, -1, 1).tolist(), (-scores).tolist()]

    return Output(["prediction", "outlier_score"], compute)


_OUTPUTS: dict[Task, Callable[[SavedModel, Namespace], Output]] = {
    "classification": _classes,
    "regression": _values,
    "survival": _survival,
    "effects": _effects,
    "outliers": _outliers,
}
