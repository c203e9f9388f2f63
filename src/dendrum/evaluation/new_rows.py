"""Testing a fitted model on rows that it has never seen."""

import pandas as pd

from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.drift import Drift, DriftWatch
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.models import Model, encode
from dendrum.evaluation.tasks.base import Predictions
from dendrum.evaluation.validation import on_new_rows
from dendrum.model.holder import record_of
from dendrum.schema.notices import InputError, collecting

# A smaller share of training rows moves a score very little.
_MOST_SEEN = 0.05


def evaluate_new_rows(
    model: Model, data: Dataset, drift: Drift | None, before: dict[str, float]
) -> Evaluation:
    """Score some rows. ``before`` has the scores in training."""
    record, counted = record_of(model), data.truth.weights > 0
    if (summary := record.summary) is not None:
        # The same rows may come with new answers, as in a designed experiment. Other tasks' trees
        # learn from something else than the answers, so there only the rows can tell.
        own, is_plain = data.take(counted), record.task in ("classification", "regression")
        rows = encode(model, own.X), own.truth.targets if is_plain else None
        share = 1.0 if summary.is_of(*rows) else summary.count_among(*rows) / len(own)
        if share > _MOST_SEEN:
            raise training_rows_error(data.truth, before, share)
    with collecting() as notices:
        validation = on_new_rows(model, data)
    return Evaluation(model, data, validation, notices=tuple(notices), drift=drift, before=before)


def find_drift(model: Model, X: pd.DataFrame) -> Drift | None:
    """How some rows differ from the training rows, if the model has a summary of those."""
    record = record_of(model)
    if record.summary is None:
        return None
    watch = DriftWatch(record)
    watch.add(X)
    if record.summary.predictions is None:
        return watch.drift()
    with collecting():
        return watch.drift(record.values(X, n_jobs=model.n_jobs))


def training_rows_error(
    truth: Predictions, before: dict[str, float], share: float = 1
) -> InputError:
    """The refusal to score rows of which a ``share`` were trained on, with the honest score."""
    seen = "these very rows" if share > 0.9 else f"about {share:.0%} of these rows"
    problem = f"The model was trained on {seen}, so any score on them would be too high."
    for metric in truth.metrics:
        if metric.name in before:
            score = metric.show(before[metric.name])
            problem += f" On held-out rows, its {metric.in_sentence} was {score}."
            break
    return InputError("training_rows", problem, "Evaluate it on new rows alone.")


def no_summary_error() -> InputError:
    """The refusal to check rows without answers, for a model that can't tell their drift."""
    return InputError(
        "no_summary",
        "Without answers only the drift can be checked, and this model has no summary of its "
        "training rows.",
        "A forest has one if it was fitted to a dense table by Dendrum 2.0 or later.",
    )
