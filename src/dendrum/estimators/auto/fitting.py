"""The steps of AutoForest's fit: score the texts, grow and blend the members, and calibrate."""

from dataclasses import replace

import numpy as np

from dendrum._arrays import Bools, Floats, Longs
from dendrum._threads import thread_count
from dendrum.estimators.auto import recipe
from dendrum.estimators.auto.adding import Features
from dendrum.estimators.auto.deviance import deviance_explained
from dendrum.estimators.auto.members import Blend, Draws, Ensemble
from dendrum.estimators.auto.regression import blend_regression
from dendrum.estimators.auto.text_ridges import learn_texts
from dendrum.estimators.auto.training import AutoSpec, Training
from dendrum.estimators.auto.votes import blend_votes
from dendrum.fitting.data import Data
from dendrum.fitting.directions import check_directions
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.later_rows import HeldOut, judge_on_later_rows
from dendrum.fitting.progress import progress_bar
from dendrum.model.calibration import OobResults
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.oob.conformal import calibrate_intervals, calibrate_sets
from dendrum.oob.decisions import DecisionSpec, check_decision, fit_decision, is_tuned
from dendrum.oob.scoring import Scoring, score_predictions
from dendrum.schema.notices import warn


def fit_auto(spec: AutoSpec, training: Training) -> FittedAuto:
    """Fit an AutoForest."""
    data, seed = training.data, draw_seed(spec.random_state)
    check_decision(spec.decision, spec.oob_score, data.targets, data.classes)
    draws = Draws(training, seed)
    record, blended = _fit_blend(spec, training, draws)
    if not _scored(blended.values, data).any():
        warn(
            "No row can be left out of bag, since there is a single row or group, or a few rows "
            "hold most of the weight. So this model is not calibrated, and its oob_score_ is NaN.",
            kind="rows_never_out_of_bag",
        )
    decision = _decide(spec.decision, data, blended.values, draws)
    values = decision.probabilities(blended.values)
    is_default = isinstance(spec.oob_score, bool | np.bool_)
    scoring = deviance_explained if training.has_exposure and is_default else spec.oob_score
    results = _judge(training, HeldOut(values, blended.spreads), scoring, decision, draws)

    def refit(earlier: Bools) -> HeldOut:
        # Rows of weight zero are out of every tree's bag.
        part = replace(training, data=data._replace(weights=training.weights * earlier))
        if training.has_exposure and not data.targets[earlier].any():
            return HeldOut(np.full(values.shape, np.nan), blended.spreads)
        later = _fit_blend(replace(spec, verbose=0), part, Draws(part, seed))[1]
        return HeldOut(decision.probabilities(later.values), later.spreads)

    importances = record.column_importances
    results = judge_on_later_rows(results, data, values, importances, refit, scoring, decision)
    return replace(record, decision=decision, oob=results, summary=data.summarize(results))


def _fit_blend(spec: AutoSpec, training: Training, draws: Draws) -> tuple[FittedAuto, HeldOut]:
    """A model that has yet to be calibrated, and its out-of-bag votes or values."""
    signs, n_threads = _read_signs(spec, training.data), thread_count(spec.n_jobs)
    texts, table = learn_texts(training, draws.folds, n_threads)
    features = Features.of(table, training.data.schema, signs)
    blend = _grow_blend(spec, Ensemble(training, features, draws, n_threads)).pruned()
    record = replace(
        blend.record, texts=texts, has_exposure=training.has_exposure, folds=draws.folds
    )
    return record, HeldOut(blend.held_out(), blend.grown[0].spreads)


def _grow_blend(spec: AutoSpec, ensemble: Ensemble) -> Blend:
    if not ensemble.data.classes:
        # A regression decides on its members as it goes.
        with progress_bar(spec.verbose, None) as ensemble.progress:
            return blend_regression(ensemble, spec.effort)
    plans = (recipe.TEXT_CLASSIFIER if ensemble.has_text else recipe.CLASSIFIER)[spec.effort]
    if ensemble.draws.is_well_counted and not ensemble.has_text:
        plans = recipe.COUNTS_CLASSIFIER
    with progress_bar(spec.verbose, sum(plan.n_trees for plan in plans)) as ensemble.progress:
        return blend_votes(ensemble, plans)


def _read_signs(spec: AutoSpec, data: Data) -> Longs:
    """``monotonic_cst`` as the engine takes it, which constrains the second of two classes."""
    signs = check_directions(spec.monotonic_cst, data.schema, data.n_classes)
    if signs is None:
        return np.zeros(len(data.schema.columns), np.int64)
    for feature in np.flatnonzero(signs):
        if data.schema.columns[feature].kind == "text":
            name = data.schema.display_names[feature]
            raise ValueError(f"Free text has no order, but monotonic_cst constrains {name!r}.")
    return np.array(signs) * (-1 if spec.decision.positive(data.classes) == 0 else 1)


def _decide(spec: DecisionSpec, data: Data, votes: Floats, draws: Draws) -> Decision:
    """A classifier's calibration and threshold, as far as there are rows to learn them from."""
    if not data.classes:
        return PLAIN
    if not _scored(votes, data).any():
        threshold = 0.5 if is_tuned(spec.threshold) else spec.threshold
        spec = DecisionSpec(False, threshold, spec.pos_label)
    if draws.is_well_counted:
        spec = spec._replace(calibrate=False)
    codes, labels = data.targets[:, 0], data.classes[0]
    return fit_decision(spec, votes, codes, labels, data.weights, draws.n_individuals)


def _judge(
    training: Training, held_out: HeldOut, scoring: Scoring, decision: Decision, draws: Draws
) -> OobResults:
    """The score, and the limits of intervals or sets."""
    data, (values, spreads) = training.data, held_out
    rows, truth = _scored(values, data), data.targets[:, 0]
    weights = None if data.weights is None else data.weights[rows]
    tested = data.targets[rows], values[rows], data.classes, weights
    score = score_predictions(scoring, *tested, decision)
    are_counts = draws.n_individuals is not None
    if data.classes:
        calibration = calibrate_sets(values, truth, data.weights, are_counts=are_counts)
        return OobResults(score, values, calibration)
    means = values[:, 0]
    if training.has_exposure:
        return OobResults(score, means, None)
    calibration = calibrate_intervals(means, spreads, truth, data.weights, are_counts=are_counts)
    return OobResults(score, means, calibration)


def _scored(values: Floats, data: Data) -> Bools:
    return ~np.isnan(values[:, 0]) & (True if data.weights is None else data.weights > 0)
