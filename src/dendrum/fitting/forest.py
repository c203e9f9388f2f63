"""The steps of a forest's fit, from a specification and data to a fitted record.

`fit_forest` takes all three. `OOBSearch` and the Dask fit grow the trees in their own way, and a
forest whose leaves say something else stops before the last.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dendrum._arrays import Bools, Floats
from dendrum._parameters import is_integer
from dendrum._threads import thread_count
from dendrum.engine.binning.codes import BinnedData
from dendrum.engine.params import TreeParams
from dendrum.fitting.auto_trees import batches_until_settled
from dendrum.fitting.data import Data
from dendrum.fitting.draws import start_draw
from dendrum.fitting.jobs import Job, bin_data
from dendrum.fitting.later_rows import HeldOut, judge_on_later_rows
from dendrum.fitting.leaves import fill_leaves
from dendrum.fitting.parameters import leaf_limit, resolve_params
from dendrum.fitting.progress import progress_bar
from dendrum.fitting.spec import ForestSpec, TreeSpec
from dendrum.model.calibration import OobResults
from dendrum.model.decision import Decision
from dendrum.model.draw import Draw
from dendrum.model.kinds.quantiles import FittedQuantiles
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.trees.builder import join
from dendrum.model.trees.forest import Forest
from dendrum.model.trees.tree import feature_importances
from dendrum.oob.conformal import calibrate
from dendrum.oob.decisions import check_decision, decide
from dendrum.oob.sums import OutOfBag, require_rows_left_out

# Whole weights up to this are taken for the number of times that a row occurred.
_FEW_REPEATS = 5
_FEWEST_TREES = 25


def fit_forest(spec: ForestSpec, data: Data) -> FittedTrees:
    """Grow a forest, and learn what the specification asks for from its out-of-bag rows."""
    job = prepare_forest(spec, data)
    return finish_forest(spec, job, *grow_trees(spec, job))


def prepare_forest(spec: ForestSpec, data: Data, binned: BinnedData | None = None) -> Job:
    """Check a specification against the data, plan the draw, and bin the columns.

    An earlier job's ``binned`` columns can be reused if it had the same split search and the same
    rows of weight zero.
    """
    check_decision(spec.decision, spec.oob_score, data.targets, data.classes)
    previous = spec.previous
    digest = data.digest()
    past = (previous.draw, previous.trees) if previous else (None, None)
    weights = spec.draw.row_weights(data)
    params = replace(resolve_params(spec.tree, data, weights), scatter_rare_levels=True)
    thins = _weights_need_a_draw(spec, data, params)
    draw = start_draw(spec.draw, data, digest, spec.random_state, *past, thins=thins)
    if draw.rule and (n_individuals := draw.rule.n_individuals(data.weights)):
        params = _limit_individuals(params, spec.tree, n_individuals)
    if params.monotonic and spec.decision.positive(data.classes) == 0:
        # The engine constrains the second class.
        params = replace(params, monotonic=tuple(-sign for sign in params.monotonic))
    _check_plan(spec, draw, params)
    n_threads = thread_count(spec.n_jobs)
    if binned is None:
        binned = bin_data(data, weights, params, n_threads)
    return Job(data, binned, draw.member_weights(data), params, draw, n_threads)


def _limit_individuals(params: TreeParams, spec: TreeSpec, total: float) -> TreeParams:
    """In a table of counts, the limits on the rows of a node are about its individuals."""
    leaf, split = (
        limit if is_integer(limit) else limit * total
        for limit in (leaf_limit(spec, total), spec.min_samples_split)
    )
    fewest = max(leaf, split / 2)
    share = max(min(fewest / total, 0.5) if fewest > 1 else 0, params.min_weight_fraction_leaf)
    return replace(params, min_rows_leaf=1, min_rows_split=2, min_weight_fraction_leaf=share)


def _check_plan(spec: ForestSpec, draw: Draw, params: TreeParams) -> None:
    """Refuse parameters that can't work together."""
    if spec.oob_score:
        require_rows_left_out(draw, "oob_score")
    if spec.sizes_itself:
        require_rows_left_out(draw, "n_estimators='auto'")
    if spec.decision.is_learnt:
        purpose = "calibrate" if spec.decision.calibrate else "threshold"
        require_rows_left_out(draw, purpose)
    if spec.keeps_leaf_rows and params.monotonic is not None:
        raise ValueError(
            "monotonic_cst constrains the means of a tree's leaves, so a quantile forest's "
            "quantiles wouldn't follow it. Set monotonic_cst=None, or use "
            "RandomForestRegressor and its predict_interval."
        )
    if spec.previous and params.criterion != spec.previous.trees.criterion:
        raise ValueError("With warm_start, criterion must be the same in every fit.")
    if draw.digest is None and spec.needs_out_of_bag:
        raise ValueError(
            "With warm_start, oob_score and n_estimators='auto' need the same rows, weights, "
            "groups and sampling parameters in every fit, as do calibrate and a tuned threshold. "
            "Otherwise there is no telling which rows the earlier trees have seen."
        )


def _weights_need_a_draw(spec: ForestSpec, data: Data, params: TreeParams) -> bool:
    """Whether weights that only multiply would do next to nothing.

    A leaf of one class, or of one row, predicts the same whatever it weighs. Whole weights still
    count as repeated rows in an exact search, as do small ones that don't favour a class.
    """
    weights = data.weights
    if weights is None and spec.draw.class_weight is None:
        return False
    limits = params.max_leaves, params.ccp_alpha, params.min_impurity_decrease
    is_shallow = params.max_depth is not None and params.max_depth < math.log2(len(data.targets))
    has_large_leaves = params.min_rows_leaf > 1 or params.min_weight_fraction_leaf > 0
    if any(limits) or is_shallow or has_large_leaves or params.min_rows_split > 2:
        return False
    if weights is None or spec.draw.class_weight is not None or (weights % 1).any():
        return True
    if params.search == "exact":
        return False
    kinds = np.unique(np.c_[data.targets, weights][weights > 0], axis=0) if data.classes else None
    is_by_class = kinds is not None and len(kinds) <= max(data.n_classes)
    return is_by_class or bool(weights.max() > _FEW_REPEATS)


def grow_trees(
    spec: ForestSpec, job: Job, grow: Callable[..., Forest] | None = None
) -> tuple[Forest, OutOfBag | None]:
    """All of a forest's trees, and their OOB sums if the specification calls for those.

    ``grow(trees, progress=...)`` may grow each range of trees somewhere else.
    """
    grow = grow or job.grow
    oob = job.start_out_of_bag() if spec.needs_out_of_bag else None
    parts: list[Forest] = []

    def add(part: Forest) -> None:
        parts.append(part)
        if oob is not None:
            voter = part.voting() if spec.hard_voting else part
            oob.add_trees(voter, job.data.matrix, job.n_threads)

    if spec.previous:
        add(spec.previous.trees)
    wanted = range(0) if spec.sizes_itself else range(spec.n_kept, int(spec.n_estimators))
    with progress_bar(spec.verbose, len(wanted) or None) as progress:
        for trees in batches_until_settled(oob) if spec.sizes_itself and oob else [wanted]:
            if trees:
                add(grow(trees, progress=progress))
    return join_alike(parts), oob


def finish_forest(spec: ForestSpec, job: Job, trees: Forest, oob: OutOfBag | None) -> FittedTrees:
    """The record of a grown forest. ``oob`` has the sums of all its trees, for ``oob_score``."""
    results, decision = None, decide(spec.decision, job.data.classes, oob)
    if spec.oob_score and oob is not None:
        results = _judge(spec, job, trees, oob, decision)
    record = FittedTrees(
        job.schema_for(trees),
        job.data.classes,
        trees,
        job.params.max_features,
        hard_voting=spec.hard_voting,
        draw=job.draw if job.draw.digest else replace(job.draw, sampling=None),
        oob=results,
        decision=decision,
        # After a warm start on other rows, these are only some of the training rows.
        summary=job.data.summarize(results) if job.draw.digest else None,
    )
    if not spec.keeps_leaf_rows:
        return record
    return FittedQuantiles.around(record, leaves=fill_leaves(trees, job.data, job.n_threads))


def _judge(
    spec: ForestSpec, job: Job, trees: Forest, oob: OutOfBag, decision: Decision
) -> OobResults:
    """The score and the calibration of a forest."""
    oob.warn_if_incomplete()
    data, scoring = job.data, spec.oob_score
    calibration = calibrate(oob, decision, trees, data.matrix, job.n_threads)
    results = OobResults(oob.score(scoring, decision), oob.predictions(decision), calibration)
    if not spec.tests_later_rows:
        return results

    def refit(earlier: Bools) -> HeldOut:
        part = job.restricted_to(earlier)
        # As many trees as vote on an out-of-bag row make the two tests alike.
        grown = part.grow(range(min(trees.n_trees, max(int(oob.counts.mean()), _FEWEST_TREES))))
        # Rows of weight zero are out of every tree's bag.
        later = part.start_out_of_bag()
        later.add_trees(grown.voting() if spec.hard_voting else grown, data.matrix, job.n_threads)
        spreads = later.spreads() if data.n_classes == (0,) else np.zeros(len(earlier))
        return HeldOut(later.means(decision), spreads)

    def importances() -> Floats:
        return data.schema.fold(feature_importances(trees))

    usual = oob.means(decision)
    return judge_on_later_rows(results, data, usual, importances, refit, scoring, decision)


def join_alike(forests: list[Forest]) -> Forest:
    """Join trees from separate fits, unless their statistics mean different things."""
    kinds = {(forest.criterion, forest.n_classes) for forest in forests}
    layouts = {
        forest.branches_have_payloads for forest in forests if len(forest.nodes) > forest.n_trees
    }
    if len(kinds) > 1 or len(layouts) > 1:
        raise ValueError(
            "A forest's trees can't differ in their criterion, their number of outputs or their "
            "use of monotonic_cst, so these must stay the same with warm_start or in estimators_."
        )
    return forests[0] if len(forests) == 1 else join(forests, sum(each.n_trees for each in forests))
