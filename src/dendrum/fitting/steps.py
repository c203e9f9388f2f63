"""The steps of a fit. None of them changes the model: they only read its parameters.

A forest's ``fit`` is::

    job = prepare_forest(model, read_forest_data(model, X, y))
    trees, oob = grow_trees(model, job)
    install(model, finish_forest(model, job, trees, oob))

`OOBSearch` and the Dask fit use the same steps, but grow the trees in their own way.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from dendrum._arrays import Floats
from dendrum._fitted import has_record, record_of
from dendrum._parameters import ParameterError, is_integer
from dendrum._threads import thread_count
from dendrum.engine.binning.codes import BinnedData, bin_columns
from dendrum.engine.grow.training import TrainingSet, grow_forest
from dendrum.engine.params import TreeParams
from dendrum.engine.sampling import plan_sampling
from dendrum.fitting.auto_trees import batches_until_settled
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.draws import draw_seed, plan_draw, read_draw_rule, require_rows_left_out
from dendrum.fitting.parameters import resolve_params
from dendrum.fitting.progress import Progress, progress_bar
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.draw import Draw, digest_training, weigh_rows
from dendrum.model.record import FittedTrees, OobResults
from dendrum.model.trees.builder import join
from dendrum.model.trees.forest import Forest
from dendrum.oob.conformal import calibrate
from dendrum.oob.decisions import check_decision, fit_decision, is_tuned
from dendrum.oob.sums import OutOfBag
from dendrum.schema.notices import DataWarning, warn

MOST_ESTIMATORS = 2**31 - 1


class Job(NamedTuple):
    """A checked fit with its columns binned. ``weights`` are those that the grower applies."""

    data: Data
    binned: BinnedData
    weights: Floats | None
    params: TreeParams
    draw: Draw
    n_threads: int

    @property
    def training(self) -> TrainingSet:
        """The job as the engine takes it."""
        data, draw = self.data, self.draw
        assert draw.sampling is not None
        return TrainingSet(
            self.binned, data.targets, data.n_classes, self.weights, draw.sampling, draw.seed
        )

    def grow(self, trees: range, progress: Progress = None) -> Forest:
        """Grow the trees with these indices."""
        return grow_forest(self.training, self.params, trees, self.n_threads, progress)

    def start_out_of_bag(self) -> OutOfBag:
        """Empty sums for the OOB predictions of the trees."""
        data = self.data
        return OutOfBag(self.draw, data.targets, data.n_classes, data.weights, data.classes)


def bin_data(data: Data, weights: Floats | None, params: TreeParams, n_threads: int) -> BinnedData:
    """Turn the columns into codes. Rows of weight zero have no say in the bin edges."""
    kept = None if weights is None or weights.all() else weights > 0
    n_levels, exact = data.schema.n_levels, params.search != "histogram"
    return bin_columns(data.matrix, n_levels, exact=exact, kept=kept, n_threads=n_threads)


def prepare_tree(model: Any, data: Data) -> Job:
    """Check a single tree's parameters against the data, and bin its columns."""
    weights = weigh_rows(data, getattr(model, "class_weight", None))
    kept = None if weights is None else weights > 0
    sampling = plan_sampling(len(data.targets), replace=False, kept=kept)
    draw = Draw(draw_seed(model.random_state), sampling)
    params = resolve_params(model, data, weights)
    return Job(data, bin_data(data, weights, params, 1), weights, params, draw, 1)


def previous_fit(model: Any) -> FittedTrees | None:
    """The record that a warm start adds trees to, or None if the next fit starts afresh."""
    return record_of(model) if has_record(model) and model.warm_start else None


def count_kept(model: Any) -> int:
    """The number of trees that the next fit starts from."""
    previous = previous_fit(model)
    return previous.trees.n_trees if previous else 0


def check_size(model: Any) -> None:
    """Check ``n_estimators``."""
    wanted, kept = model.n_estimators, count_kept(model)
    if isinstance(wanted, str) and wanted == "auto":
        return
    if not is_integer(wanted) or not 1 <= wanted <= MOST_ESTIMATORS:
        raise ParameterError("n_estimators", "an int in [1, 2**31) or 'auto'", wanted)
    if wanted < kept:
        raise ValueError(
            f"n_estimators={wanted} must be larger or equal to len(estimators_)={kept} when "
            "warm_start==True."
        )


def needs_out_of_bag(model: Any) -> bool:
    """Whether a forest's parameters call for OOB predictions during the fit."""
    return bool(model.oob_score) or model.n_estimators == "auto" or learns_decision(model)


def decision_parameters(model: Any) -> tuple[Any, Any]:
    """A forest's ``calibrate`` and ``threshold``, which only classifiers have."""
    return getattr(model, "calibrate", False), getattr(model, "threshold", None)


def learns_decision(model: Any) -> bool:
    """Whether a forest learns a calibration or a threshold from its OOB predictions."""
    calibrated, threshold = decision_parameters(model)
    return bool(calibrated) or is_tuned(threshold)


def decide(model: Any, oob: OutOfBag | None) -> Decision:
    """The calibration and the threshold that a forest's parameters ask for."""
    calibrated, threshold = decision_parameters(model)
    if not learns_decision(model):
        return PLAIN if threshold is None else Decision(threshold=float(threshold))
    assert oob is not None
    held_out = oob.means(), oob.targets[:, 0], oob.classes[0], oob.weights
    return fit_decision(*held_out, calibrate=calibrated, threshold=threshold)


def read_forest_data(
    model: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> Data:
    """Read the arguments of ``fit``. A warm start keeps the schema and classes that it has."""
    previous = previous_fit(model)
    known = (previous.schema, previous.classes) if previous else None
    return read_data(model, X, y, sample_weight, groups, known)


def prepare_forest(model: Any, data: Data, binned: BinnedData | None = None) -> Job:
    """Check a forest's parameters against the data, plan its draw, and bin its columns.

    An earlier job's ``binned`` columns can be reused if it had the same split search and the same
    rows of weight zero.
    """
    check_size(model)
    check_decision(*decision_parameters(model), data.targets, data.classes)
    previous, rule = previous_fit(model), read_draw_rule(model)
    digest = digest_training(data.matrix, data.targets, data.weights, data.groups)
    past = (previous.draw, previous.trees) if previous else (None, None)
    draw = plan_draw(model, rule, data, digest, *past)
    weights = rule.row_weights(data)
    params = replace(resolve_params(model, data, weights), scatter_rare_levels=True)
    model._check_params(params)  # noqa: SLF001
    _warn_of_idle_class_weight(draw, params)
    if model.n_estimators == "auto":
        require_rows_left_out(draw.sampling, "n_estimators='auto'")
    if learns_decision(model):
        require_rows_left_out(draw.sampling, "calibrate" if model.calibrate else "threshold")
    if previous and params.criterion != previous.trees.criterion:
        raise ValueError("With warm_start, criterion must be the same in every fit.")
    if draw.digest is None and needs_out_of_bag(model):
        raise ValueError(
            "With warm_start, oob_score and n_estimators='auto' need the same rows, weights, "
            "groups and sampling parameters in every fit, as do calibrate and a tuned threshold. "
            "Otherwise there is no telling which rows the earlier trees have seen."
        )
    n_threads = thread_count(model.n_jobs)
    if binned is None:
        binned = bin_data(data, weights, params, n_threads)
    return Job(data, binned, draw.member_weights(data), params, draw, n_threads)


def _warn_of_idle_class_weight(draw: Draw, params: TreeParams) -> None:
    assert draw.rule is not None
    assert draw.sampling is not None
    limits = (params.max_depth, params.max_leaves, params.ccp_alpha, params.min_impurity_decrease)
    may_mix = params.min_rows_leaf > 1 or params.min_rows_split > 2 or any(limits)
    may_mix = may_mix or params.min_weight_fraction_leaf > 0
    if draw.rule.class_weight is not None and not (may_mix or draw.sampling.leaves_rows_out):
        warn(
            "class_weight has next to no effect here: every tree gets all the rows, and a leaf of "
            "one class predicts it whatever its rows weigh. Set bootstrap=True, or a "
            "min_samples_leaf such as 5.",
            DataWarning,
        )


def grow_trees(
    model: Any, job: Job, grow: Callable[..., Forest] | None = None
) -> tuple[Forest, OutOfBag | None]:
    """All of a forest's trees, and their OOB sums if its parameters call for those.

    ``grow(trees, progress=...)`` may grow each range of trees somewhere else.
    """
    grow, automatic = grow or job.grow, model.n_estimators == "auto"
    oob = job.start_out_of_bag() if needs_out_of_bag(model) else None
    parts: list[Forest] = []

    def add(part: Forest) -> None:
        parts.append(part)
        if oob is not None:
            oob.add_trees(
                part.voting() if votes_hard(model) else part, job.data.matrix, job.n_threads
            )

    if previous := previous_fit(model):
        add(previous.trees)
    wanted = range(0) if automatic else range(count_kept(model), model.n_estimators)
    with progress_bar(model.verbose, len(wanted) or None) as progress:
        for trees in batches_until_settled(oob) if automatic and oob else [wanted]:
            if trees:
                add(grow(trees, progress=progress))
    return join_alike(parts), oob


def finish_forest(model: Any, job: Job, trees: Forest, oob: OutOfBag | None) -> FittedTrees:
    """The record of a grown forest. ``oob`` has the sums of all its trees, for ``oob_score``."""
    results, decision = None, decide(model, oob)
    if model.oob_score and oob is not None:
        oob.warn_if_incomplete()
        score = oob.score(model.oob_score, decision)
        results = OobResults(score, oob.predictions(decision), calibrate(oob, decision))
    record = FittedTrees(
        job.data.schema,
        job.data.classes,
        trees,
        job.params.max_features,
        hard_voting=votes_hard(model),
        draw=job.draw if job.draw.digest else replace(job.draw, sampling=None),
        oob=results,
        decision=decision,
    )
    return model._complete(record, job)  # noqa: SLF001


def votes_hard(model: Any) -> bool:
    """Whether a forest's parameters ask for a majority vote."""
    return getattr(model, "voting", "soft") == "hard"


def join_alike(forests: list[Forest]) -> Forest:
    """Join trees from separate fits, unless their statistics mean different things."""
    kinds = {(forest.criterion, forest.n_classes) for forest in forests}
    layouts = {forest.records_branches for forest in forests if len(forest.nodes) > forest.n_trees}
    if len(kinds) > 1 or len(layouts) > 1:
        raise ValueError(
            "A forest's trees can't differ in their criterion, their number of outputs or their "
            "use of monotonic_cst, so these must stay the same with warm_start or in estimators_."
        )
    return forests[0] if len(forests) == 1 else join(forests, sum(each.n_trees for each in forests))
