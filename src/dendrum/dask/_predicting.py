"""Lazy predictions for a Dask collection."""

import copy
import pickle
import sys
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
from dask import config, delayed
from dask.delayed import Delayed
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dendrum.dask._cluster import current_client
from dendrum.dask._partitions import blocks_of, check_collection
from dendrum.interop.any_model import classes_of, gives_probabilities, last_step, own_record, winner
from dendrum.model.draw import Draw
from dendrum.model.holder import has_record, install, record_of
from dendrum.model.kinds.trees import FittedTrees

# Dask warns of a graph past 10 MB, so a larger model goes to the cluster ahead of it.
_MOST_GRAPH_BYTES = 5e6


@dataclass(frozen=True)
class _Question:
    """A method to call, an ``example`` of a row that it returns, and any names of its columns."""

    method: str
    example: NDArray[Any]
    columns: Any = None
    output: int | None = None

    def answer(self, rows: Any, model: BaseEstimator | None) -> Any:
        """The predictions for one partition."""
        values = self.example[:0]
        if rows.shape[0]:
            found = methodcaller(self.method, rows)(model)
            values = np.asarray(found if self.output is None else found[self.output], values.dtype)
        if not isinstance(rows, pd.DataFrame):
            return values
        # pandas would guess one type for text, and another for an empty partition.
        types = [_pandas_type(column) for column in self.example.reshape(1, -1).T]
        if values.ndim == 1:
            return pd.Series(values, rows.index, types[0], name="prediction")
        frame = pd.DataFrame(values, rows.index, self.columns)
        return frame.astype(dict(zip(frame.columns, types, strict=True)))

    def ask(self, X: Any, model: Delayed) -> Any:
        """The predictions for all the partitions."""
        if not isinstance(X, da.Array):
            meta = self.answer(pd.DataFrame(index=X._meta.index), None)  # noqa: SLF001
            return X.map_partitions(self.answer, model, meta=meta, enforce_metadata=False)
        meta = self.answer(np.empty(0), None)
        axes = {} if self.example.ndim == 1 else {"k": self.example.shape[1]}
        return da.blockwise(
            *(self.answer, ("i", *axes), X, "ij", model, None),
            new_axes=axes,
            concatenate=True,
            meta=meta,
            token=self.method,
        )


def _pandas_type(example: NDArray[Any]) -> Any:
    column = pd.Series(example).infer_objects()
    return pd.StringDtype() if isinstance(column[0], str) else column.dtype


def predict(model: BaseEstimator, X: Any) -> Any:
    """Lazy labels or values."""
    X, model = check_collection(X), _fitted(model)
    return _Question("predict", _example(model, X)).ask(X, _send(model))


def predict_proba(model: BaseEstimator, X: Any) -> Any:
    """Lazy probabilities."""
    X, model = check_collection(X), _fitted(model)
    if not gives_probabilities(model):
        raise TypeError(f"{type(model).__name__} predicts no probabilities. Use predict.")
    sent, classes = _send(model), classes_of(model)
    if len(classes) == 1:
        return _Question("predict_proba", np.zeros((1, len(classes[0]))), classes[0]).ask(X, sent)
    return [
        _Question("predict_proba", np.zeros((1, len(labels))), labels, output).ask(X, sent)
        for output, labels in enumerate(classes)
    ]


def _example(model: BaseEstimator, X: Any) -> NDArray[Any]:
    """A row of the type and shape that a model predicts. Dask must know those beforehand."""
    record, classes = own_record(last_step(model)), classes_of(model)
    if classes:
        is_alike = len({labels.dtype.kind for labels in classes}) == 1
        firsts = [labels[:1] for labels in classes]
        row = np.stack(firsts, axis=1, dtype=None if is_alike else object)
    elif record is not None:
        row = np.zeros((1, record.n_outputs), np.int64 if record.task == "outliers" else np.float64)
    else:
        partitions = (block.compute() for block in blocks_of(X))
        first = next((rows[:1] for rows in partitions if rows.shape[0]), None)
        return np.zeros(1) if first is None else np.asarray(model.predict(first))
    return row[:, 0] if row.shape[1] == 1 else row


def _fitted(model: BaseEstimator) -> BaseEstimator:
    check_is_fitted(model)
    return winner(model)


def _send(model: BaseEstimator) -> Delayed:
    """The model as it is now, as one node of the graph that every partition's task refers to."""
    model = copy.copy(model)
    if "n_jobs" in vars(model):
        model.n_jobs = 1  # Dask has a task running on each core already.
    record = record_of(model) if has_record(model) else None
    if isinstance(record, FittedTrees) and record.draw is not None:
        # Predicting needs nothing that has an entry for each training row.
        oob = record.oob and record.oob._replace(predictions=None)
        install(model, replace(record, draw=Draw(record.draw.seed), oob=oob))
    client = current_client()
    if client is not None and len(pickled := cloudpickle.dumps(model)) > _MOST_GRAPH_BYTES:
        # Scattered data would die with its worker, but the scheduler can run a task again.
        with config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            model = client.submit(pickle.loads, pickled, pure=False)
    return delayed(model, pure=False, traverse=False)
