"""The steps of AutoForest's fit: add columns, grow the members, blend them, and calibrate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum.engine.binning.codes import BinnedData, bin_columns
from dendrum.engine.grow.training import TrainingSet, grow_forest
from dendrum.engine.params import TreeParams
from dendrum.estimators.auto.added import deal_folds, learn_added_columns
from dendrum.estimators.auto.blending import fit_weights, limit_weight
from dendrum.estimators.auto.recipe import Plan
from dendrum.fitting.data import Data
from dendrum.fitting.draws import settle_rule
from dendrum.fitting.progress import Progress
from dendrum.model.calibration import OobResults
from dendrum.model.draw import Draw, DrawRule, digest_training
from dendrum.model.kinds.auto.added_columns import AddedColumns, widen
from dendrum.model.kinds.auto.blend import FittedAuto, Line, Member
from dendrum.oob.conformal import calibrate_intervals, calibrate_sets
from dendrum.oob.decisions import DecisionSpec, fit_decision, is_tuned
from dendrum.oob.scoring import Scoring, score_predictions
from dendrum.oob.sums import OutOfBag
from dendrum.schema.notices import warn

# The ridge predicts each of the commonest classes, up to this many.
_MOST_RIDGES = 32


class _Grown(NamedTuple):
    """A member, whose weight `_Fit.weigh` has yet to set, and its out-of-bag predictions."""

    member: Member
    oob: OutOfBag


class _Fit:
    """The training data in the forms that the members share, and the members so far.

    ``deviations`` are the targets less their mean. A class counts as a column of 0 and 1, and a
    regression's are divided by ``scale``, so that no square overflows.
    """

    def __init__(self, data: Data, plans: Sequence[Plan], seed: int, n_threads: int) -> None:
        self.data, self.plans, self.n_threads = data, plans, n_threads
        given = data.weights
        self.weights = np.ones(len(data.targets)) if given is None else given / given.max()
        self.kept = self.weights > 0
        self.draws = self._plan_draws(seed)
        self.mean, self.scale, self.deviations = self._center_targets()
        self.added = self._add_columns()
        self.fitted_columns = self.added.values(data.matrix)
        self.tested_columns = self.added.values(data.matrix, self.folds)
        self.grown: list[_Grown] = []
        self._corrections: list[float] = []
        self._binned: dict[bool, BinnedData] = {}

    def _plan_draws(self, seed: int) -> list[Draw]:
        data, draws = self.data, []
        digest = digest_training(data.matrix, data.targets, data.weights, data.groups)
        seeds = np.random.SeedSequence(seed).generate_state(len(self.plans), np.uint64) >> 1
        for plan, own_seed in zip(self.plans, seeds.tolist(), strict=True):
            rule = settle_rule(DrawRule(plan.max_samples is None, plan.max_samples), data)
            draws.append(Draw(own_seed, rule.plan(data), rule, digest))
        self.folds = deal_folds(draws[0])
        return draws

    def _center_targets(self) -> tuple[Floats, float, Floats]:
        targets, shares = self.data.targets, self.weights / self.weights.sum()
        if self.data.classes:
            mean = np.bincount(targets[:, 0], shares, self.data.n_classes[0]).astype(np.float64)
            return mean, 1.0, (targets == np.arange(len(mean))) - mean
        low = targets[self.kept].min()
        scale = float(np.ptp(targets[self.kept])) or 1.0
        scaled = np.where(self.kept[:, None], targets - low, 0) / scale
        middle = (scaled * shares[:, None]).sum(axis=0)
        return low + scale * middle, scale, scaled - middle

    def _add_columns(self) -> AddedColumns:
        # The second of two classes says all that the first would.
        n_ridges = 1 if len(self.mean) <= 2 else _MOST_RIDGES
        commonest = np.sort(np.argsort(self.mean, kind="stable")[-n_ridges:])
        matrix, n_levels = self.data.matrix, self.data.schema.n_levels
        targets = self.deviations[:, commonest]
        return learn_added_columns(matrix, n_levels, targets, self.weights, self.folds)

    def ridge(self, columns: Floats) -> Floats:
        """A regression's ridge, from the added columns, in the units of ``deviations``."""
        if self.added.n_columns == 0:
            return np.zeros_like(self.deviations)
        return columns[:, :1] * self.added.units[0]

    def grow(self, plan: Plan, draw: Draw, progress: Progress) -> None:
        """Add the next member."""
        data, center, residuals = self.data, 0.0, self.residuals()
        if plan.learns == "targets":
            targets, center = data.targets, 0.0 if data.classes else float(self.mean[0])
        elif plan.learns == "ridge":
            targets = self.scale * (self.deviations - self.ridge(self.fitted_columns))
        else:
            targets = self.scale * residuals
        left, whole = ((self.weights[:, None] * x**2).sum() for x in (residuals, self.deviations))
        unexplained = min(float(left / whole), 1.0) if whole else 0.0
        tested = widen(data.matrix, self.tested_columns) if plan.is_wide else data.matrix
        params = TreeParams(
            "gini" if data.classes else "squared_error",
            plan.search,
            plan.max_features(tested.shape[1]),
            min_rows_leaf=plan.min_rows_leaf(unexplained),
            scatter_rare_levels=True,
        )
        assert draw.sampling is not None
        binned, weights = self._bin(plan.is_wide), draw.member_weights(data)
        training = TrainingSet(binned, targets, data.n_classes, weights, draw.sampling, draw.seed)
        trees = grow_forest(training, params, range(plan.n_trees), self.n_threads, progress)
        oob = OutOfBag(draw, targets, data.n_classes, data.weights)
        oob.add_trees(trees, tested, self.n_threads)
        self.grown.append(_Grown(Member(trees, draw, 0.0, center), oob))
        if plan.learns == "blend":
            correction, wanted = self.parts()[-2], plan.prior * (1 - unexplained)
            self._corrections.append(limit_weight(correction, residuals, self.weights, wanted))

    def _bin(self, is_wide: bool) -> BinnedData:
        if is_wide not in self._binned:
            matrix, n_levels = self.data.matrix, self.data.schema.n_levels
            if is_wide:
                matrix = widen(matrix, self.fitted_columns)
                n_levels = np.pad(n_levels, (0, self.added.n_columns))
            kept = None if self.kept.all() else self.kept
            self._binned[is_wide] = bin_columns(
                matrix, n_levels, exact=False, kept=kept, n_threads=self.n_threads
            )
        return self._binned[is_wide]

    def residuals(self) -> Floats:
        """What the members so far leave of the ``deviations`` out of bag, or 0 where unknown."""
        if not self.grown:
            return self.deviations
        blend = sum(w * part for w, part in zip(self.weigh(), self.parts(), strict=True))
        return np.nan_to_num(self.deviations - blend)

    def parts(self) -> list[Floats]:
        """What each member says of the ``deviations`` out of bag, and last a regression's ridge."""
        if self.data.classes:
            return [oob.means() - self.mean for _, oob in self.grown]
        parts = [(oob.means() - member.center) / self.scale for member, oob in self.grown]
        return [*parts, self.ridge(self.tested_columns)]

    def weigh(self) -> Floats:
        """The weight of each of the `parts`."""
        plans, parts = self.plans[: len(self.grown) - len(self._corrections)], self.parts()
        priors = np.array([plan.prior for plan in plans])
        priors /= priors.sum()
        if self.data.classes:
            # Shares of votes must add up to 1. The calibration then sharpens or flattens them.
            weights = fit_weights(parts, self.deviations, self.weights, priors)
            return weights / weights.sum() if weights.any() else priors
        # The ridge starts with the weight of the members that learnt what it leaves.
        priors = np.append(priors, priors[[plan.learns == "ridge" for plan in plans]].sum())
        fitted = [*parts[: len(plans)], parts[-1]]
        weights = fit_weights(fitted, self.deviations, self.weights, priors)
        return np.insert(weights, -1, self._corrections)


def fit_auto(
    data: Data,
    plans: Sequence[Plan],
    seed: int,
    n_threads: int,
    scoring: Scoring,
    spec: DecisionSpec,
    progress: Progress,
) -> FittedAuto:
    """Fit an AutoForest to checked data with one output."""
    fit = _Fit(data, plans, seed, n_threads)
    for plan, draw in zip(plans, fit.draws, strict=True):
        fit.grow(plan, draw, progress)
    weights = fit.weigh().tolist()
    used = [index for index in range(len(plans)) if weights[index] or index == 0]
    members = tuple(fit.grown[index].member._replace(weight=weights[index]) for index in used)
    record = FittedAuto(data.schema, data.classes, fit.added, members)
    if not data.classes:
        slope = weights[-1] * fit.scale * float(fit.added.units[:1].sum())
        seen = data.targets[fit.kept]
        line = Line(float(fit.mean[0]), slope, float(seen.min()), float(seen.max()))
        record = replace(record, line=line)
    blend = record.blend([fit.grown[index].oob.means() for index in used], fit.tested_columns)
    return _calibrate(record, data, blend, fit.grown[0].oob, scoring, spec)


def _calibrate(
    record: FittedAuto,
    data: Data,
    blend: Floats,
    first: OutOfBag,
    scoring: Scoring,
    spec: DecisionSpec,
) -> FittedAuto:
    """Add all that is learnt from the blend of the out-of-bag predictions."""
    truth, weights = data.targets[:, 0], data.weights
    scored = ~np.isnan(blend[:, 0]) & first.scored()
    if not scored.any():
        warn(
            "With a single row or group, none can be left out of bag. So this model is not "
            "calibrated, and its oob_score_ is NaN."
        )
    if data.classes:
        if not scored.any():
            spec = DecisionSpec(
                False, 0.5 if is_tuned(spec.threshold) else spec.threshold, spec.pos_label
            )
        decision = fit_decision(spec, blend, truth, data.classes[0], weights, first.n_individuals)
        record = replace(record, decision=decision)
        values = record.finish(blend)
        predictions, calibration = values, calibrate_sets(values, truth, weights)
    else:
        values = record.finish(blend)
        predictions = values[:, 0]
        calibration = calibrate_intervals(predictions, first.spreads(), truth, weights)
    weights = None if weights is None else weights[scored]
    score = score_predictions(
        scoring, data.targets[scored], values[scored], data.classes, weights, record.decision
    )
    return replace(record, oob=OobResults(score, predictions, calibration))
