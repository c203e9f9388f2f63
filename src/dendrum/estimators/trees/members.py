"""``estimators_``: a forest's trees as separate estimators, and a forest made from such trees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from dendrum._arrays import Longs
from dendrum._parameters import is_integer
from dendrum.estimators.trees.decision_tree import DecisionTree
from dendrum.fitting.forest import join_alike
from dendrum.interop.private import ReplayedDraw
from dendrum.model.draw import Draw
from dendrum.model.holder import has_record, install, record_of
from dendrum.model.kinds.quantiles import FittedQuantiles
from dendrum.model.kinds.trees import FittedTrees
from dendrum.schema.float32 import join_precisions


class Members(list[DecisionTree]):
    """The list in ``estimators_``. Changing it in place couldn't change the forest, so it fails."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("estimators_ can't be changed in place. Assign a new list of trees to it.")

    append = extend = insert = pop = remove = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __imul__ = _refuse

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return [*self, *other]

    def __reduce_ex__(self, protocol: Any) -> tuple[type, tuple[list[DecisionTree]]]:
        return list, (list(self),)


def find_refusal(forest: FittedTrees, n_estimators: object) -> str:
    """Why a tool would be wrong to take a forest for the mean of ``n_estimators`` trees, or ""."""
    n_trees = forest.trees.n_trees
    is_quantiles = isinstance(forest, FittedQuantiles)
    if is_quantiles or forest.decision.scaling is not None:
        difference = "predicts quantiles" if is_quantiles else "calibrates its probabilities"
        return (
            f"Other tools take a forest for the mean of its trees, but this one {difference}. "
            "Dendrum's own inspection.shap_values, export.to_onnx and save keep to the forest's "
            "predictions. To read one tree apart from its forest, take copy.copy(tree)."
        )
    if is_integer(n_estimators) and n_estimators != n_trees:
        return (
            f"Other tools take n_estimators for the number of trees, but it is {n_estimators} and "
            f"the forest has {n_trees}. Call set_params(n_estimators={n_trees}) first."
        )
    return ""


def make_members(template: DecisionTree, forest: FittedTrees, refusal: str) -> Members:
    """Each tree of a fitted forest. As in scikit-learn, they predict positions in ``classes_``."""
    assert forest.draw is not None
    positions = [np.arange(len(labels)) for labels in forest.classes]
    seeds = np.random.default_rng(forest.draw.seed).integers(2**31, size=forest.trees.n_trees)
    members = []
    for index, seed in enumerate(seeds.tolist()):
        record = FittedTrees(
            forest.schema,
            positions,
            forest.trees.select(index, index + 1),
            forest.max_features,
            hard_voting=forest.hard_voting,
            member_labels=forest.classes,
        )
        random_state = ReplayedDraw(seed, partial(_drawn, forest.draw, index, refusal))
        member = install(type(template)(**vars(template) | {"random_state": random_state}), record)
        member._refusal = refusal  # noqa: SLF001
        members.append(member)
    return Members(members)


def _drawn(draw: Draw, index: int, refusal: str) -> Longs:
    if refusal or draw.sampling is None:
        raise ValueError(
            refusal
            or "This tool needs the rows that each tree drew. They aren't known for a forest that "
            "was loaded from a model file, or whose trees don't come from one draw of one table. "
            "The forest's own predict_interval doesn't need them."
        )
    return draw.rows(index)


def join_members(trees: Sequence[Any], kind: type[DecisionTree]) -> FittedTrees:
    """The record of a forest of some fitted trees, which must read and predict the same things."""
    if not trees or not all(isinstance(tree, kind) and has_record(tree) for tree in trees):
        raise TypeError(f"estimators_ takes one or more of Dendrum's fitted {kind.__name__}s.")
    records: list[FittedTrees] = [record_of(tree) for tree in trees]
    first, labels = records[0], [[each.tolist() for each in one.labels] for one in records]
    if any(one.schema != first.schema for one in records) or labels != labels[:1] * len(trees):
        raise ValueError("The trees in estimators_ need the same columns, categories and classes.")
    forest = join_alike([one.trees for one in records])
    schema = first.schema
    if schema.precision is not None:
        precision = join_precisions(*(one.schema.precision for one in records))
        schema = replace(schema, precision=precision)
    return FittedTrees(schema, first.labels, forest, first.max_features)
