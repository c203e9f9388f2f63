"""Every private part of scikit-learn that Dendrum relies on.

They are tested on the oldest and the newest version that we support. On a version where they
differ, a conversion fails with a message, and fitting and predicting go on as before.
"""

import sys
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Longs


class Name(NamedTuple):
    """A class, and the module that holds it."""

    module: str
    name: str


BASE_FOREST = Name("sklearn.ensemble._forest", "BaseForest")

# The fields of a node, and the arrays of ``tree_`` that fill them. Version 1.10 added split_kind.
_NODE_FIELDS = {
    "left_child": "children_left",
    "right_child": "children_right",
    "feature": "feature",
    "threshold": "threshold",
    "impurity": "impurity",
    "n_node_samples": "n_node_samples",
    "weighted_n_node_samples": "weighted_n_node_samples",
    "missing_go_to_left": "missing_go_to_left",
}
_LATER_NODE_FIELDS = {"split_kind": "split_kind"}
# What ``estimators_samples_`` is worked out from.
_DRAW_ATTRIBUTES = ("_n_samples", "_n_samples_bootstrap", "_sample_weight")


def loaded_tree_class() -> type | None:
    """The class of scikit-learn's ``tree_``, if anything has imported it."""
    return getattr(sys.modules.get("sklearn.tree._tree"), "Tree", None)


def with_nodes(template: Any, view: Any) -> Any:
    """A copy of a fitted scikit-learn tree, with the nodes of one of our views in ``tree_``.

    The template shows what this version's constructor takes, and how it lays out a node.
    """
    kind, (n_features, _, n_outputs, *later), state = template.tree_.__reduce__()
    nodes = np.zeros(view.node_count, state["nodes"].dtype)
    later_fields = {k: name for k, name in _LATER_NODE_FIELDS.items() if k in nodes.dtype.names}
    for field, name in (_NODE_FIELDS | later_fields).items():
        nodes[field] = getattr(view, name)
    estimator = copy(template)
    estimator.tree_ = kind(n_features, np.array(view.n_classes, np.intp), n_outputs, *later)
    sizes = {"max_depth": view.max_depth, "node_count": view.node_count}
    estimator.tree_.__setstate__(state | sizes | {"nodes": nodes, "values": view.value.copy()})
    return estimator


def forget_draws(forest: object) -> None:
    """Make ``estimators_samples_`` fail, where it would give rows that the trees never drew."""
    for name in _DRAW_ATTRIBUTES:
        vars(forest).pop(name, None)


class ReplayedDraw(np.random.RandomState):
    """A member's ``random_state`` that hands out the rows that the member really drew.

    forestci finds a tree's rows as scikit-learn does, by ``random_state.randint(0, n_rows, size)``.
    To all other code, it shows, compares and copies as the integer ``seed``.
    """

    def __init__(self, seed: int, rows: Callable[[], Longs]) -> None:
        super().__init__(seed)
        self._seed, self._rows = seed, rows

    def __index__(self) -> int:
        return self._seed

    def __eq__(self, other: object) -> bool:
        return other == self._seed

    def __hash__(self) -> int:
        return hash(self._seed)

    def __repr__(self) -> str:
        return repr(self._seed)

    __str__ = __repr__

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (self._seed,)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        """The member's rows if a sample of rows is asked for, and otherwise a random integer."""
        if high is None or size is None:
            return super().randint(low, high, size, dtype)
        return self._rows().astype(dtype)


class PartialDependenceByRecursion:
    """The method that scikit-learn's ``partial_dependence`` calls on trees and forests."""

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Longs) -> Floats:
        from dendrum.interop.recursion import average_by_recursion

        return average_by_recursion(self, grid, target_features)  # type: ignore[arg-type]
