"""A saved model, and new data read as its training file was."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from dendrum._fitted import record_of
from dendrum.cli.files import reading_options
from dendrum.cli.terminal import notify
from dendrum.evaluation.words import count, listing
from dendrum.storage import load_with_notes
from dendrum.tables.options import quote
from dendrum.tables.streaming import Batch, read_batches


class SavedModel:
    """A model file, whether `dendrum fit` or `dendrum.save` wrote it."""

    def __init__(self, flags: Namespace) -> None:
        self._flags = flags
        model, notes = load_with_notes(flags.model_file)
        self.model = getattr(model, "best_estimator_", model)
        self.habits: dict[str, Any] = notes.get("habits", {})
        self.notes = notes
        if not hasattr(self.model, "predict"):
            kind = type(self.model).__name__
            raise ValueError(f"This file's {kind} doesn't predict. Use it from Python.")
        self.is_survival = hasattr(self.model, "unique_times_")
        self.finds_outliers = hasattr(self.model, "offset_")
        if getattr(self.model, "n_outputs_", 1) > 1:
            raise ValueError("This model predicts several columns at once. Use it from Python.")
        if hasattr(self.model, "n_jobs"):
            self.model.n_jobs = flags.jobs
        self.classes: list[Any] = self.model.classes_.tolist() if self.classify else []

    @property
    def classify(self) -> bool:
        """Whether the model predicts classes."""
        return hasattr(self.model, "classes_")

    def batches(self) -> Iterator[Batch]:
        """Yield the data in order, and then say, once, what the model could make nothing of."""
        columns, options = record_of(self.model).schema.columns, reading_options(self._flags)
        unseen, filled, n_rows = Counter[str](), 0, 0
        for batch in read_batches(self._flags.data, columns, self.habits, options, notify):
            frame, names = batch.features, batch.features.columns
            filled, n_rows = filled + frame.count().to_numpy(), n_rows + len(frame)
            for column, name in zip(columns, names, strict=True):
                if column.levels:
                    unseen[name] += _count_unseen(frame[name], column.levels)
            if columns[0].name is None:
                frame.columns = pd.RangeIndex(len(columns))
            yield batch
        if places := [f"{count(rows, 'row')} of {quote(name)}" for name, rows in (+unseen).items()]:
            notify(f"Categories unseen in training count as typical ones: {listing(places, 10)}.")
        if n_rows > 1 and (empty := [quote(name) for name in names[filled == 0]]):
            notify(f"All {count(n_rows, 'row')} lack a value of {listing(empty, 10)}.")


def _count_unseen(cells: pd.Series, levels: Sequence[Any]) -> int:
    return int((cells.notna() & ~cells.isin(levels)).sum())
