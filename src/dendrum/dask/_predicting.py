"""Lazy predictions for a Dask collection."""

import copy
import pickle
import sys
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
from dask import config, delayed
from dask.delayed import Delayed
from sklearn.utils.validation import check_is_fitted

from dendrum._fitted import has_record, install, record_of
from dendrum.dask._cluster import current_client
from dendrum.dask._partitions import check_collection
from dendrum.estimators.bagging.base import Bag
from dendrum.model.draw import Draw
from dendrum.model.kinds.trees import FittedTrees

# Dask warns of a graph past 10 MB, so a larger model goes to the cluster ahead of it.
_MOST_GRAPH_BYTES = 5e6


@dataclass(frozen=True)
class _Question:
    """A method to call, and what it returns: ``columns`` is None for one value in each row."""

    method: str
    dtype: Any
    columns: Any
    output: int | None = None

    def answer(self, rows: Any, model: Any) -> Any:
        """The predictions for one partition."""
        if rows.shape[0]:
            values = getattr(model, self.method)(rows)
            values = np.asarray(values if self.output is None else values[self.output], self.dtype)
        else:
            values = np.empty(0 if self.columns is None else (0, len(self.columns)), self.dtype)
        if not isinstance(rows, pd.DataFrame):
            return values
        # pandas would guess a type for text, and another one for an empty partition.
        dtype = object if values.dtype.kind in "OSUT" else values.dtype
        if self.columns is None:
            return pd.Series(values, rows.index, dtype, name="prediction")
        return pd.DataFrame(values, rows.index, self.columns, dtype)

    def ask(self, X: Any, model: Delayed) -> Any:
        """The predictions for all the partitions."""
        if not isinstance(X, da.Array):
            meta = self.answer(pd.DataFrame(index=X._meta.index), None)  # noqa: SLF001
            return X.map_partitions(self.answer, model, meta=meta, enforce_metadata=False)
        meta = self.answer(np.empty(0), None)
        axes = {} if self.columns is None else {"k": len(self.columns)}
        return da.blockwise(
            *(self.answer, ("i", *axes), X, "ij", model, None),
            new_axes=axes,
            concatenate=True,
            meta=meta,
            token=self.method,
        )


def predict(model: Any, X: Any) -> Any:
    """Lazy labels or values."""
    X, model = check_collection(X), _fitted(model)
    classes = getattr(model, "classes_", np.empty(0))
    outputs = classes if isinstance(classes, list) else [classes]
    alike = len({labels.dtype.kind for labels in outputs}) == 1
    # Bagging has no n_outputs_, as in scikit-learn.
    n_outputs = (
        record_of(model).n_outputs if isinstance(model, Bag) else getattr(model, "n_outputs_", 1)
    )
    columns = None if n_outputs == 1 else range(n_outputs)
    question = _Question("predict", np.result_type(*outputs) if alike else object, columns)
    return question.ask(X, _send(model))


def predict_proba(model: Any, X: Any) -> Any:
    """Lazy probabilities."""
    X, model = check_collection(X), _fitted(model)
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"{type(model).__name__} predicts no probabilities. Use predict.")
    sent = _send(model)
    if not isinstance(model.classes_, list):
        return _Question("predict_proba", float, model.classes_).ask(X, sent)
    return [
        _Question("predict_proba", float, classes, output).ask(X, sent)
        for output, classes in enumerate(model.classes_)
    ]


def _fitted(model: Any) -> Any:
    check_is_fitted(model)
    return getattr(model, "best_estimator_", model)


def _send(model: Any) -> Delayed:
    """The model as it is now, as one node of the graph that every partition's task refers to."""
    model = copy.copy(model)
    if hasattr(model, "n_jobs"):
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
