"""Each library's random forest on equal settings, behind scikit-learn's interface."""

import logging
import math
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.tables import Table

# The names are those of the packages.
DENDRUM, SKLEARN, INTELEX, YDF = "dendrum", "scikit-learn", "scikit-learn-intelex", "ydf"
PEERS = (SKLEARN, INTELEX, YDF)

_MODULES = {DENDRUM: "dendrum", SKLEARN: "sklearn.ensemble", INTELEX: "sklearnex.ensemble"}


def make_forest(library: str, classify: bool, family: str = "RandomForest", **settings):
    """Full-depth trees that try √features a split for classes, and all features for numbers."""
    settings = {"random_state": 0, **settings}
    if library == YDF:
        return YdfForest(classify, **settings)
    name = family + ("Classifier" if classify else "Regressor")
    return getattr(import_module(_MODULES[library]), name)(**settings)


def warm_up(library: str, table: Table, n_rows: int | None = 2000, **settings) -> None:
    """Load a library's code and start its threads, with a fit that leaves little memory behind."""
    sample = table.take(slice(n_rows))
    forest = make_forest(library, table.classify, **{**settings, "n_estimators": 2})
    forest.fit(sample.X, sample.y).predict(sample.X)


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
