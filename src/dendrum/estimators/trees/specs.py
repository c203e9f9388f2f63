"""What the next fit of a tree or a forest is to do, for code that runs that fit itself."""

# ruff: noqa: SLF001
from typing import Any, Protocol

from dendrum.estimators.trees.base import TreeModel
from dendrum.fitting.data import Data
from dendrum.fitting.spec import ForestSpec, TableSpec, TreeSpec


class GrowsForest(Protocol):
    """An estimator whose fit grows one forest, such as a classifier or a survival forest."""

    def _spec(self) -> ForestSpec: ...
    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Data: ...


def table_spec_of(model: TreeModel) -> TableSpec:
    """How a model reads the arguments of its ``fit``."""
    return model._table_spec()


def tree_spec_of(model: TreeModel) -> TreeSpec:
    """How a tree or a forest grows each tree."""
    return model._tree_spec()


def spec_of(forest: GrowsForest) -> ForestSpec:
    """What a forest's next fit is to do."""
    return forest._spec()


def read_forest_data(
    forest: GrowsForest, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> Data:
    """Read the arguments of ``fit`` as the forest would."""
    return forest._read(X, y, sample_weight, groups)
