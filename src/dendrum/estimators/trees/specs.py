"""What the next fit of a tree or a forest is to do, for code that runs that fit itself."""

# ruff: noqa: SLF001
from typing import Any

from dendrum.estimators.trees.base import TreeModel
from dendrum.estimators.trees.forest import BaseForest
from dendrum.fitting.data import Data
from dendrum.fitting.spec import ForestSpec, TableSpec, TreeSpec


def table_spec_of(model: TreeModel) -> TableSpec:
    """How a model reads the arguments of its ``fit``."""
    return model._table_spec()


def tree_spec_of(model: TreeModel) -> TreeSpec:
    """How a tree or a forest grows each tree."""
    return model._tree_spec()


def spec_of(forest: BaseForest) -> ForestSpec:
    """What a forest's next fit is to do."""
    return forest._spec()


def read_forest_data(
    forest: BaseForest, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> Data:
    """Read the arguments of ``fit`` as the forest would."""
    return forest._read(X, y, sample_weight, groups)
