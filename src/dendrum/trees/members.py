"""A forest's trees as estimators of their own, and the way back."""

import copy
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from dendrum.engine.model.builder import join
from dendrum.engine.model.forest import Forest
from dendrum.trees.decision_tree import DecisionTree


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


def make_members(model: Any) -> Members:
    """Each tree of a fitted forest. As in scikit-learn, they predict positions in ``classes_``."""
    template, forest = model.estimator_, model._forest
    positions = [np.arange(len(labels)) for labels in model._classes]
    state = {"max_features_": model.max_features_, "_class_names": model._classes}
    seeds = np.random.default_rng(model._seed).integers(2**31, size=forest.n_trees)
    members = []
    for index, seed in enumerate(seeds.tolist()):
        tree = forest.select(index, index + 1)
        member = copy.copy(template)
        members.append(member._install(model._schema, positions, tree, random_state=seed, **state))
    return Members(members)


def join_members(trees: Sequence[Any], kind: type[DecisionTree]) -> Forest:
    """The forest of some fitted trees, which must read and predict the same things."""
    if not trees or not all(isinstance(t, kind) and t.__sklearn_is_fitted__() for t in trees):
        raise TypeError(f"estimators_ takes one or more of Dendrum's fitted {kind.__name__}s.")
    labels = [[classes.tolist() for classes in tree._class_names] for tree in trees]
    if any(tree._schema != trees[0]._schema for tree in trees) or labels != labels[:1] * len(trees):
        raise ValueError("The trees in estimators_ need the same columns, categories and classes.")
    return join_alike([tree._forest for tree in trees])


def join_alike(forests: Sequence[Forest]) -> Forest:
    """Join trees from separate fits, unless their statistics mean different things."""
    kinds = {(forest.criterion, forest.n_classes) for forest in forests}
    layouts = {forest.records_branches for forest in forests if len(forest.nodes) > forest.n_trees}
    if len(kinds) > 1 or len(layouts) > 1:
        raise ValueError(
            "A forest's trees can't differ in their criterion, their number of outputs or their "
            "use of monotonic_cst, so these must stay the same with warm_start or in estimators_."
        )
    return join(forests, sum(forest.n_trees for forest in forests))
