"""``dendrum predict``: a CSV row for each row of a table, a batch at a time."""

from argparse import Namespace
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from dendrum._fitted import record_of
from dendrum.cli.csv_output import open_csv, text_for
from dendrum.cli.files import check_outputs, check_suffix
from dendrum.cli.saved import SavedModel
from dendrum.cli.terminal import notify
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.trees.base import TreeModel
from dendrum.evaluation.words import count
from dendrum.model import conformal
from dendrum.model.holder import decision_of
from dendrum.tables.options import quote

# A batch of narrow rows is cut up, so that many classes can't make it large.
_OUTPUT_CELLS = 400_000


def run(flags: Namespace) -> None:
    """Run the command."""
    check_outputs([flags.output], [flags.model_file, flags.data])
    check_suffix(flags.output, "CSV", ".csv")
    saved = SavedModel(flags)
    _check_coverage(saved, flags)
    if saved.is_survival:
        # Importing what fits a survival forest would delay every other prediction.
        from dendrum.cli.survival import choose_times

        flags.times = choose_times(saved, flags.times)
    elif flags.times:
        raise ValueError("--times needs a survival forest, as `dendrum fit --event` makes.")
    as_text = text_for(flags.output)
    names, n_rows = _column_names(saved, flags.coverage, flags.times), 0
    if flags.reasons:
        # Importing what explains a model would delay every other prediction.
        from dendrum.cli.reasons import find_reasons, reason_names

        names += reason_names(saved.model, flags.reasons)
    step = max(_OUTPUT_CELLS // len(names), 1)

    with open_csv(flags.output) as write:
        for number, batch in enumerate(saved.batches()):
            ids = [batch.text(key).fillna("") for key in flags.id]
            if number == 0:
                write([map(as_text, _header([str(column.name) for column in ids], names))])
            for start in range(0, len(batch.lines), step):
                rows = slice(start, start + step)
                carried = [map(as_text, column.iloc[rows].tolist()) for column in ids]
                predicted = _predict(saved, batch.features.iloc[rows], flags, as_text)
                if flags.reasons:
                    reasons = find_reasons(saved.model, batch.features.iloc[rows], flags.reasons)
                    predicted += [map(as_text, column) for column in zip(*reasons, strict=True)]
                write(zip(*carried, *predicted, strict=True))
            n_rows += len(batch.lines)
    if flags.output and not flags.quiet:
        notify(f"Wrote {count(n_rows, 'prediction')} to {flags.output}", "Done")


def _check_coverage(saved: SavedModel, flags: Namespace) -> None:
    if flags.by_class and not saved.classify:
        raise ValueError("--by-class is for sets of classes, and this model is a regression.")
    if flags.interval and saved.classify:
        raise ValueError("--interval is for a regression, and this model predicts classes.")
    if flags.coverage is None:
        if flags.by_class or flags.interval:
            flag = "--by-class" if flags.by_class else "--interval"
            raise ValueError(f"{flag} needs a --coverage, such as 0.9.")
        return
    has_trees = isinstance(saved.model, TreeModel | AutoForest)
    calibration = record_of(saved.model).calibration if has_trees else None
    if calibration is None:
        raise ValueError(
            "--coverage needs a forest with out-of-bag scores, as `dendrum fit` makes with "
            "--model forest, auto or extra-trees."
        )
    conformal.highest_score(calibration, flags.coverage)
    conformal.check_kept(calibration, by_class=flags.by_class, method=flags.interval or "spread")


def _column_names(saved: SavedModel, coverage: float | None, times: list[float]) -> list[str]:
    if saved.is_survival:
        return ["risk", *(f"survival_{time:.15g}" for time in times)]
    if saved.finds_outliers:
        return ["prediction", "outlier_score"]
    names = ["prediction"]
    if hasattr(saved.model, "predict_proba"):
        names += [f"probability_{label}" for label in saved.classes]
    if coverage is not None:
        names += ["set"] if saved.classify else ["lower", "upper"]
    return names


def _header(ids: list[str], names: list[str]) -> list[str]:
    for position, name in enumerate(ids):
        if name in (*ids[:position], *names):
            raise ValueError(f"With that --id, the output would have two columns {quote(name)}.")
    return [*ids, *names]


def _predict(
    saved: SavedModel, X: pd.DataFrame, flags: Namespace, as_text: Callable[[str], str]
) -> list[Any]:
    """The columns that `_column_names` names."""
    model, coverage, method = saved.model, flags.coverage, flags.interval or "spread"
    if saved.is_survival:
        columns = [model.predict(X).tolist()]
        if flags.times:
            followed = np.minimum(flags.times, model.unique_times_[-1])
            columns += model.predict_survival_function(X, times=followed).T.tolist()
        return columns
    if saved.finds_outliers:
        scores = model.score_samples(X)
        return [np.where(scores < model.offset_, -1, 1).tolist(), (-scores).tolist()]
    if not saved.classify:
        ends = (
            []
            if coverage is None
            else model.predict_interval(X, coverage, method=method).T.tolist()
        )
        return [model.predict(X).tolist(), *ends]
    cells = {label: as_text(str(label)) for label in saved.classes}
    if not hasattr(model, "predict_proba"):
        return [map(cells.get, model.predict(X).tolist())]
    # The label and the set both follow from the probabilities, so the trees are walked once.
    probabilities = model.predict_proba(X)
    labels = np.array(list(cells.values()), dtype=object)[decision_of(model).choose(probabilities)]
    columns = [labels, *probabilities.T.tolist()]
    if coverage is not None:
        calibration = record_of(model).calibration
        sets = conformal.predict_set(probabilities, calibration, coverage, flags.by_class).tolist()
        columns.append([as_text("|".join(map(str, compress(cells, row)))) for row in sets])
    return columns
