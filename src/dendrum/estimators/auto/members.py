"""Growing AutoForest's forests, each with its out-of-bag predictions."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints
from dendrum.engine.binning.codes import BinnedData, bin_columns
from dendrum.engine.grow.training import TrainingSet, grow_forest
from dendrum.engine.params import TreeParams
from dendrum.estimators.auto.adding import Features, learn_added_columns
from dendrum.estimators.auto.recipe import WELL_COUNTED, MemberPlan
from dendrum.estimators.auto.ridges import Rows
from dendrum.estimators.auto.training import Training
from dendrum.fitting.data import Data
from dendrum.fitting.draws import settle_rule
from dendrum.fitting.progress import Progress
from dendrum.model.draw import Draw, DrawRule
from dendrum.model.kinds.auto.added_columns import AddedColumns, with_added
from dendrum.model.kinds.auto.blend import FittedAuto, Line, Member
from dendrum.oob.sums import OutOfBag


class Grown(NamedTuple):
    """A member, with the mean of its out-of-bag trees on each row, and a regression's spread."""

    member: Member
    means: Floats
    spreads: Floats

    def weighing(self, weight: float, center: float) -> Self:
        """The same forest with its place in a blend."""
        return self._replace(member=self.member._replace(weight=weight, center=center))


class Added(NamedTuple):
    """The added columns, with their values as the trees learn them and as a row is tested."""

    columns: AddedColumns
    fitted: Floats
    tested: Floats

    def ridge(self, weights: Floats) -> tuple[Floats, Floats, float, float]:
        """A regression's ridge as fitted and as tested, each a column that is centred on 0.

        Then the slope and the intercept that give it from the first added column.
        """
        if self.columns.n_columns == 0:
            return np.zeros((len(weights), 1)), np.zeros((len(weights), 1)), 0.0, 0.0
        slope = float(self.columns.units[0])
        intercept = -slope * float(np.average(self.fitted[:, 0], weights=weights))
        fitted, tested = (slope * each[:, :1] + intercept for each in (self.fitted, self.tested))
        return fitted, tested, slope, intercept


class Blend(NamedTuple):
    """A model that has yet to be calibrated."""

    data: Data
    added: Added
    grown: Sequence[Grown]
    line: Line | None = None

    def pruned(self) -> Self:
        """Without the members that have no weight. The first stays, for its spreads and folds."""
        first, *others = self.grown
        return self._replace(grown=[first, *(one for one in others if one.member.weight)])

    @property
    def record(self) -> FittedAuto:
        """The model as it predicts."""
        members = tuple(one.member for one in self.grown)
        data = self.data
        return FittedAuto(data.schema, data.classes, self.added.columns, members, self.line)

    def held_out(self) -> Floats:
        """The out-of-bag votes or values, as rows by columns."""
        record = self.record
        return record.finish(record.blend([one.means for one in self.grown], self.added.tested))


class Draws:
    """Which rows each member takes, and the folds of the ridges."""

    def __init__(self, training: Training, seed: int) -> None:
        self._data, self._digest, self._seed = training.drawn, training.digest, seed
        rule, data = DrawRule(replace=True), training.drawn
        if training.has_exposure:
            # A leaf's rate is its counts over its exposure, so an exposure must multiply.
            rule = rule._replace(weighting="multiply")
            data = data._replace(weights=np.sign(training.weights))
        self._rule = settle_rule(rule, data)
        self.n_individuals = self._rule.n_individuals(self._data.weights)
        n_rows = np.count_nonzero(training.weights)
        self.is_well_counted = (self.n_individuals or 0) >= WELL_COUNTED * n_rows
        self.folds: Ints = training.deal_folds(self.of(0))

    def of(self, index: int, max_samples: float | None = None) -> Draw:
        """The draw of a member: a bootstrap, or else a share of the rows without replacement."""
        seeds = np.random.SeedSequence(self._seed).generate_state(index + 1, np.uint64) >> 1
        rule = self._rule._replace(replace=max_samples is None, max_samples=max_samples)
        return Draw(int(seeds[index]), rule.plan(self._data), rule, self._digest)


class Ensemble:
    """Grows the members, from the forms of the training data that they share."""

    def __init__(
        self, training: Training, features: Features, draws: Draws, n_threads: int
    ) -> None:
        self.data = training.data
        self.has_exposure, self.has_text = training.has_exposure, bool(training.texts)
        self.features, self.draws, self.n_threads = features, draws, n_threads
        self.weights = training.weights
        self.kept = self.weights > 0
        self.progress: Progress = None
        self._binned: dict[bool, BinnedData] = {}
        self._added: Added | None = None

    def add_columns(self, targets: Floats, are_rates: bool = False) -> Added:
        """Learn the columns that the wide members see from now on."""
        folds, matrix = self.draws.folds, self.features.matrix
        columns = learn_added_columns(self.features, Rows(targets, self.weights, folds, are_rates))
        self._added = Added(columns, columns.values(matrix), columns.values(matrix, folds))
        self._binned.pop(True, None)
        return self._added

    def grow(
        self,
        index: int,
        plan: MemberPlan,
        targets: NDArray[np.generic],
        unexplained: float,
        factors: Floats | None = None,
    ) -> Grown:
        """Grow a member on its own ``targets``. Any ``factors`` multiply the rows' weights."""
        data, draw = self.data, self.draws.of(index, plan.max_samples)
        assert draw.sampling is not None
        tested, signs = self.features.matrix, self.features.signs
        if plan.is_wide and self._added:
            tested = with_added(tested, self._added.tested)
            # The ridge moves with every constrained column, so the trees must rise with it.
            signs = np.r_[signs, (np.arange(self._added.columns.n_columns) == 0) & signs.any()]
        n_rows = int(self.kept.sum())
        # In a table of counts, a few rows hold as many individuals as a leaf needs.
        leaf = plan.min_rows_leaf(unexplained) * n_rows / (self.draws.n_individuals or n_rows)
        params = TreeParams(
            "gini" if data.classes else "squared_error",
            plan.search,
            plan.max_features(tested.shape[1]),
            min_rows_split=plan.min_rows_split(unexplained, n_rows),
            min_rows_leaf=max(round(leaf), 1),
            monotonic=tuple(signs.tolist()) if signs.any() else None,
            scatter_rare_levels=True,
        )
        weights = draw.member_weights(data)
        if factors is not None:
            weights = factors if weights is None else factors * weights
        binned = self._bin(plan.is_wide)
        training = TrainingSet(binned, targets, data.n_classes, weights, draw.sampling, draw.seed)
        trees = grow_forest(training, params, range(plan.n_trees), self.n_threads, self.progress)
        oob = OutOfBag(draw, targets, data.n_classes, data.weights)
        oob.add_trees(trees, tested, self.n_threads)
        means = np.where(oob.scored().any(), oob.means(), np.nan)
        return Grown(
            Member(trees, draw, 0.0, 0.0),
            means,
            np.zeros(len(means)) if data.classes else oob.spreads(),
        )

    def _bin(self, is_wide: bool) -> BinnedData:
        if is_wide not in self._binned:
            matrix, n_levels = self.features.matrix, self.features.n_levels
            if is_wide and self._added:
                matrix = with_added(matrix, self._added.fitted)
                n_levels = np.pad(n_levels, (0, self._added.columns.n_columns))
            kept = None if self.kept.all() else self.kept
            self._binned[is_wide] = bin_columns(
                matrix, n_levels, exact=False, kept=kept, n_threads=self.n_threads
            )
        return self._binned[is_wide]
