"""The rounds of the test: forests on the features and their shadows, and their importances."""

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from dendrum._arrays import Floats, Ints, Longs
from dendrum.estimators.survival.forest import RandomSurvivalForest
from dendrum.estimators.trees.random_forest import RandomForestRegressor
from dendrum.fitting import steps
from dendrum.fitting.directions import read_directions
from dendrum.oob.importance import tree_falls
from dendrum.oob.sums import require_rows_left_out
from dendrum.schema.schema import Schema

_SHADOWS_DROPPED = 0.75
# What a forest can do after its fit has no bearing on the importances.
_SKIPPED: dict[str, Any] = {"oob_score": False, "calibrate": False, "threshold": None}


class Rounds:
    """Reads and checks the arguments of ``fit`` once, and then runs any number of rounds."""

    def __init__(self, forest: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        if isinstance(forest, RandomSurvivalForest):
            self.data = forest._read(X, y, sample_weight, groups)  # noqa: SLF001
            own, forest = forest.get_params(), RandomForestRegressor()
            forest.set_params(**{name: own[name] for name in own.keys() & forest.get_params()})
        else:
            forest = clone(forest)
            self.data = steps.read_forest_data(forest, X, y, sample_weight, groups)
        settings = {name: value for name, value in _SKIPPED.items() if hasattr(forest, name)}
        settings["bootstrap"] = forest.bootstrap or forest.max_samples is None
        if forest.monotonic_cst is not None:
            signs = read_directions(forest.monotonic_cst, self.data.schema)
            settings["monotonic_cst"] = np.take(signs, self.data.schema.owners)
        self._forest = forest.set_params(**settings)
        # The columns that beat the best shadow in the last round.
        self._winners = np.zeros(2 * self.data.matrix.shape[1], bool)

    def run(self, random: np.random.Generator) -> tuple[Floats, Floats]:
        """The importances of the features, and those of their shadows."""
        matrix, width = self.data.matrix, self.data.matrix.shape[1]
        # One shuffle for all the columns leaves the shadows as correlated as the features are.
        order = shuffle_rows(matrix.shape[0], self.data.groups, random)
        if sparse.issparse(matrix):
            wide = sparse.hstack([matrix, matrix.tocsr()[order]], "csc")
        else:
            wide = np.hstack([matrix, matrix[order]])
        importances = self._measure(wide, np.arange(2 * width) % width, random)
        # Features that matter only together are seldom tried together among much noise, so the
        # better columns get a forest to themselves. Shadows qualify too, which keeps the test fair.
        # The last round's winners do as well, so that a pair that was once found isn't lost again.
        cut = np.quantile(importances[width:], _SHADOWS_DROPPED)
        if len(better := np.flatnonzero((importances >= cut) & (importances > 0) | self._winners)):
            importances[better] = self._measure(wide[:, better], better % width, random)
        self._winners = importances > max(importances[width:].max(), 0)
        return self._by_column(importances[:width]), self._by_column(importances[width:])

    def _by_column(self, importances: Floats) -> Floats:
        """A date is as important as the best of its parts."""
        best = np.full(len(self.data.schema.columns), -np.inf)
        np.maximum.at(best, self.data.schema.owners, importances)
        return best

    def _measure(self, matrix: Any, features: Longs, random: np.random.Generator) -> Floats:
        """The importance of each column of a matrix, which holds these features or shadows."""
        model, schema = copy(self._forest), self.data.schema
        model.random_state = random
        if model.monotonic_cst is not None:
            model.monotonic_cst = np.take(model.monotonic_cst, features)
        schema = Schema(tuple(schema.features[feature] for feature in features))
        job = steps.prepare_forest(model, self.data._replace(schema=schema, matrix=matrix))
        require_rows_left_out(job.draw.sampling, "ShadowSelector")
        trees, _ = steps.grow_trees(model, job)
        falls = tree_falls(trees, job.start_out_of_bag(), matrix, job.draw.seed, model.n_jobs)
        return falls.by_member.mean(axis=1)


def shuffle_rows(n_rows: int, groups: Ints | None, random: np.random.Generator) -> Longs:
    """For each row, the row whose values its shadows get.

    A column that is the same within each of 50 patients has 50 chances to match the target, however
    many rows there are, and so matches it by luck more often than one shuffled row by row would.
    So each group takes its shadows from one other group, whose rows are repeated if they are fewer.
    """
    order = random.permutation(n_rows)
    if groups is None:
        return order
    order, sizes = order[np.argsort(groups[order], kind="stable")], np.bincount(groups)
    donors, starts = random.permutation(len(sizes))[groups], sizes.cumsum() - sizes
    # The places of a group's rows are consecutive, so they cover the donor's rows evenly.
    places = np.argsort(np.argsort(groups, kind="stable"))
    return order[starts[donors] + places % sizes[donors]]
