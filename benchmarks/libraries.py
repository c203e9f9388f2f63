"""Each library's random forest on equal settings, behind scikit-learn's interface."""

import logging
import math
import os
from functools import partial
from importlib import import_module

import numpy as np
import pyarrow as pa

from benchmarks.tables import Table

# The names are those of the packages.
DENDRUM, SKLEARN, INTELEX, YDF = "dendrum", "scikit-learn", "scikit-learn-intelex", "ydf"
PYFRU, FASTFOREST = "pyfru", "fastforest"
# fastforest's defaults are fewer and smaller trees, so it runs both with them and like the rest.
FASTFOREST_FULL = "fastforest (full trees)"
PEERS = (SKLEARN, INTELEX, YDF, PYFRU, FASTFOREST_FULL, FASTFOREST)

_MODULES = {DENDRUM: "dendrum", SKLEARN: "sklearn.ensemble", INTELEX: "sklearnex.ensemble"}


def make_forest(library: str, classify: bool, family: str = "RandomForest", **settings):
    """Full-depth trees that try √features a split for classes, and all features for numbers."""
    settings = {"random_state": 0, **settings}
    if library == YDF:
        return YdfForest(classify, **settings)
    if library == PYFRU:
        return FruForest(classify, **settings)
    if library in (FASTFOREST, FASTFOREST_FULL):
        return make_fastforest(classify, library == FASTFOREST_FULL, **settings)
    name = family + ("Classifier" if classify else "Regressor")
    return getattr(import_module(_MODULES[library]), name)(**settings)


def make_fastforest(classify: bool, full: bool, n_estimators: int, n_jobs: int, random_state: int):
    """With its defaults, or with ``full`` trees. Either way it searches a sample of a node."""
    # It has no parameter for its threads. They start with its first fit.
    os.environ["RAYON_NUM_THREADS"] = str(n_jobs)
    import fastforest

    equal = {
        "n_trees": n_estimators,
        "min_node_size": 2,
        "max_features": "sqrt" if classify else 1.0,
        "replacement": True,
        "bootstrap_fraction": 1.0,
        "bootstrap_max": None,
    }
    kind = fastforest.FastForestClassifier if classify else fastforest.FastForest
    return kind(seed=random_state, **(equal if full else {}))


def warm_up(library: str, table: Table, n_rows: int | None = 2000, **settings) -> None:
    """Load a library's code and start its threads, with a fit that leaves little memory behind."""
    sample = table.take(slice(n_rows))
    forest = make_forest(library, table.classify, **{**settings, "n_estimators": 2})
    X, y = inputs(library, sample)
    forest.fit(X, y).predict(X)


def inputs(library: str, table: Table) -> tuple:
    """The features and targets in the form that a library reads, so that converting isn't timed."""
    if library != PYFRU:
        return table.X, table.y
    X = pa.table({f"x{at}": column for at, column in enumerate(table.X.T)})
    y = pa.array(table.y.astype(str)).dictionary_encode() if table.classify else table.y
    return X, pa.chunked_array([y])


class IntelexLog(logging.Handler):
    """Hears scikit-learn-intelex say whether it ran its own code or handed over to scikit-learn."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []
        logger = logging.getLogger("sklearnex")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())

    def ran_own_code(self) -> bool:
        heard = " ".join(self.messages)
        return "running accelerated version" in heard and "fallback" not in heard


class FruForest:
    """pyfru, which reads Arrow. Its regression trees always stop at four rows."""

    def __init__(self, classify: bool, n_estimators: int, n_jobs: int, random_state: int) -> None:
        self.classify = classify
        self.settings = {"trees": n_estimators, "threads": n_jobs, "seed": random_state}

    def fit(self, X: pa.Table, y: pa.ChunkedArray) -> "FruForest":
        import pyfru

        kind = pyfru.RandomForestClassifier if self.classify else pyfru.RandomForestRegressor
        tries = math.isqrt(X.num_columns) if self.classify else X.num_columns
        self.model = kind(tries=tries, **self.settings)
        self.model.fit(X, y)
        return self

    def predict_proba(self, X: pa.Table) -> np.ndarray:
        return self.model.predict(X, votes=True) / self.model.trees

    def predict(self, X: pa.Table) -> np.ndarray:
        return self.model.predict(X).astype(int if self.classify else float)


class YdfForest:
    """YDF, with its limits on depth and leaf size lifted, and without its out-of-bag score."""

    def __init__(self, classify: bool, n_estimators: int, n_jobs: int, random_state: int) -> None:
        self.classify, self.n_estimators = classify, n_estimators
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "YdfForest":
        import ydf

        learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if self.classify else ydf.Task.REGRESSION,
            num_trees=self.n_estimators,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=math.isqrt(X.shape[1]) if self.classify else -1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.n_jobs,
            random_seed=self.random_state,
        )
        self.model = learner.train({"X": X, "y": y}, verbose=0)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """YDF's own output: one column for two classes, and the prediction in a regression."""
        predict = partial(self.model.predict, {"X": X}, num_threads=self.n_jobs)
        try:
            return predict()
        except ValueError:
            # YDF's fast engines refuse very large trees.
            return predict(use_slow_engine=True)

    def predict(self, X: np.ndarray) -> np.ndarray:
        values = self.predict_proba(X)
        if not self.classify:
            return values
        best = values.argmax(axis=1) if values.ndim == 2 else (values > 0.5).astype(int)
        return np.array(self.model.label_classes(), dtype=int)[best]
