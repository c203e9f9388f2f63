"""The steps of `dendrum.fitting.forest`, for callers that hold an estimator."""

# ruff: noqa: D103
from typing import Any

from dendrum._fitted import has_record, record_of
from dendrum.estimators.trees.specs import read_forest_data as read_forest_data
from dendrum.estimators.trees.specs import spec_of, tree_spec_of
from dendrum.fitting import forest, jobs
from dendrum.fitting.data import Data
from dendrum.fitting.forest import join_alike as join_alike
from dendrum.fitting.jobs import Job as Job
from dendrum.fitting.jobs import bin_data as bin_data
from dendrum.oob import decisions


def prepare_tree(model: Any, data: Data) -> Job:
    return jobs.prepare_tree(tree_spec_of(model), data, model.class_weight, model.random_state)


def previous_fit(model: Any) -> Any:
    return record_of(model) if has_record(model) and model.warm_start else None


def count_kept(model: Any) -> int:
    return previous.trees.n_trees if (previous := previous_fit(model)) else 0


def decision_parameters(model: Any) -> tuple[Any, Any]:
    return getattr(model, "calibrate", False), getattr(model, "threshold", None)


def learns_decision(model: Any) -> bool:
    return decisions.DecisionSpec(*decision_parameters(model)).is_learnt


def decide(model: Any, oob: Any) -> Any:
    return decisions.decide(decisions.DecisionSpec(*decision_parameters(model)), oob)


def prepare_forest(model: Any, data: Data, binned: Any = None) -> Job:
    return forest.prepare_forest(spec_of(model), data, binned)


def grow_trees(model: Any, job: Job) -> Any:
    return forest.grow_trees(spec_of(model), job)


def finish_forest(model: Any, job: Job, trees: Any, oob: Any) -> Any:
    return forest.finish_forest(spec_of(model), job, trees, oob)


def votes_hard(model: Any) -> bool:
    return getattr(model, "voting", "soft") == "hard"
