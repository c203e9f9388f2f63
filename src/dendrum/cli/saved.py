"""A saved model, and new data read as its training file was."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from dendrum.cli.files import reading_options
from dendrum.cli.terminal import notify
from dendrum.evaluation.words import count, listing
from dendrum.model.base import FittedModel
from dendrum.model.holder import install, record_of
from dendrum.model.predictor import Predictor
from dendrum.schema.encoder import UNSEEN_MESSAGE
from dendrum.storage.files import read_model
from dendrum.storage.models import make_estimator, make_predictor
from dendrum.tables.options import quote
from dendrum.tables.streaming import Batch, read_batches


class SavedModel:
    """A model file, whether `dendrum fit` or `dendrum.save` wrote it.

    ``model`` is the estimator, or a search's winner. Unless it is wanted ``whole``, it is only a
    predictor, which spares the import of scikit-learn.
    """

    def __init__(self, flags: Namespace, *, whole: bool = True) -> None:
        self._flags = flags
        holder, self.notes = read_model(
            flags.model_file, make_estimator if whole else make_predictor
        )
        self.record: FittedModel = record_of(holder).final
        if "predict" not in self.record.methods:
            raise ValueError("This file's model doesn't predict. Use it from Python.")
        if self.record.n_outputs > 1:
            raise ValueError("This model predicts several columns at once. Use it from Python.")
        self.model = getattr(holder, "best_estimator_", holder)
        self.predictor = install(Predictor(type(self.model).__name__), self.record)
        self.predictor.n_jobs = flags.jobs
        if hasattr(self.model, "n_jobs"):
            self.model.n_jobs = flags.jobs
        self.layout: dict[str, Any] = self.notes.get("habits", {})
        self.classes: list[Any] = self.record.classes[0].tolist() if self.record.classes else []

    def batches(self) -> Iterator[Batch]:
        """Yield the data in order, and then say, once, what the model could make nothing of."""
        columns, options = self.record.schema.columns, reading_options(self._flags)
        unseen, filled, n_rows = Counter[str](), 0, 0
        for batch in read_batches(self._flags.data, columns, self.layout, options, notify):
            frame, names = batch.features, batch.features.columns
            filled, n_rows = filled + frame.count().to_numpy(), n_rows + len(frame)
            for column, name in zip(columns, names, strict=True):
                if column.levels:
                    unseen[name] += _count_unseen(frame[name], column.levels)
            if columns[0].name is None:
                frame.columns = pd.RangeIndex(len(columns))
            yield batch
        if places := [f"{count(rows, 'row')} of {quote(name)}" for name, rows in (+unseen).items()]:
            notify(f"{UNSEEN_MESSAGE}: {listing(places, 10)}.")
        if n_rows > 1 and (empty := [quote(name) for name in names[filled == 0]]):
            notify(f"All {count(n_rows, 'row')} lack a value of {listing(empty, 10)}.")


def _count_unseen(cells: pd.Series, levels: Sequence[Any]) -> int:
    return int((cells.notna() & ~cells.isin(levels)).sum())
