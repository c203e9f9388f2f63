"""The steps of `dendrum.fitting.forest`, for callers that hold an estimator."""

# ruff: noqa: D103
from typing import Any

from dendrum.estimators.trees.specs import read_forest_data as read_forest_data
from dendrum.estimators.trees.specs import spec_of
from dendrum.fitting import forest
from dendrum.fitting.data import Data
from dendrum.fitting.jobs import Job as Job


def prepare_forest(model: Any, data: Data) -> Job:
    return forest.prepare_forest(spec_of(model), data)


def grow_trees(model: Any, job: Job) -> Any:
    return forest.grow_trees(spec_of(model), job)


def finish_forest(model: Any, job: Job, trees: Any, oob: Any) -> Any:
    return forest.finish_forest(spec_of(model), job, trees, oob)
