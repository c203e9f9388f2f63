"""The rounds of the test: forests on the features and their shadows, and their importances."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dendrum._arrays import Floats, Ints, Longs
from dendrum.fitting.data import Data
from dendrum.fitting.directions import read_directions
from dendrum.fitting.draws import settle_rule
from dendrum.fitting.forest import grow_trees, prepare_forest
from dendrum.fitting.spec import ForestSpec
from dendrum.model.heavy_rows import count_individuals
from dendrum.oob.decisions import DecisionSpec
from dendrum.oob.importance import tree_falls
from dendrum.oob.sums import require_rows_left_out
from dendrum.schema.matrices import by_rows
from dendrum.schema.schema import Schema

_SHADOWS_DROPPED = 0.75
# A table of counts is listed as at most so many individuals, unless it has more rows.
_MOST_INDIVIDUALS = 20_000


class Rounds:
    """Runs any number of rounds, with forests of one specification."""

    def __init__(self, spec: ForestSpec, data: Data) -> None:
        draw = spec.draw._replace(replace=spec.draw.replace or spec.draw.max_samples is None)
        if data.classes and draw.class_weight is None and draw.scheme != "balanced":
            # Trees that all but ignore a rare class would hardly use the features that predict it.
            draw = draw._replace(class_weight="balanced")
        # What a forest can do after its fit has no bearing on the importances.
        decision = DecisionSpec(pos_label=spec.decision.pos_label)
        self._spec = replace(spec, draw=draw, oob_score=False, decision=decision, previous=None)
        # Shadows would tell tied rows apart, so what their ties mean is settled without them.
        rule = settle_rule(draw, data)
        is_counted = rule.ties == "counts"
        self.data = (
            _list_individuals(data) if is_counted else data._replace(groups=rule.groups(data))
        )
        # The columns that beat the best shadow in the last round.
        self._winners = np.zeros(2 * data.matrix.shape[1], bool)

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
        is_strong = (importances >= cut) & (importances > 0)
        if len(better := np.flatnonzero(is_strong | self._winners)):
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
        spec, schema = replace(self._spec, random_state=random), self.data.schema
        if spec.tree.monotonic_cst is not None:
            signs = np.take(read_directions(spec.tree.monotonic_cst, schema), schema.owners)
            spec = replace(spec, tree=replace(spec.tree, monotonic_cst=signs[features].tolist()))
        schema = Schema(tuple(schema.features[feature] for feature in features))
        job = prepare_forest(spec, self.data._replace(schema=schema, matrix=matrix))
        require_rows_left_out(job.draw, "ShadowSelector")
        trees, _ = grow_trees(spec, job)
        falls = tree_falls(trees, job.start_out_of_bag(), matrix, job.draw.seed, spec.n_jobs)
        return falls.by_member.mean(axis=1)


def _list_individuals(data: Data) -> Data:
    """A table of counts with a row for each individual, or for an even sample of them."""
    assert data.weights is not None
    ends = count_individuals(data.weights).cumsum()
    size = min(round(ends[-1]), max(_MOST_INDIVIDUALS, len(ends)))
    rows = ends.searchsorted((np.arange(size) + 0.5) * ends[-1] / size)
    matrix = by_rows(data.matrix)
    return data._replace(matrix=matrix[rows], targets=data.targets[rows], weights=None)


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
