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
from dendrum.fitting.progress import progress_bar
from dendrum.model.calibration import OobResults
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.oob.conformal import calibrate_intervals, calibrate_sets
from dendrum.oob.decisions import DecisionSpec, check_decision, fit_decision, is_tuned
from dendrum.oob.scoring import score_predictions
from dendrum.schema.notices import warn


def fit_auto(spec: AutoSpec, training: Training) -> FittedAuto:
    """Fit an AutoForest."""
    data, n_threads = training.data, thread_count(spec.n_jobs)
    check_decision(spec.decision, spec.oob_score, data.targets, data.classes)
    signs, draws = _read_signs(spec, data), Draws(training, draw_seed(spec.random_state))
    texts, table = learn_texts(training, draws.folds, n_threads)
    features = Features.of(table, data.schema, signs)

    blend = _grow_blend(spec, Ensemble(training, features, draws, n_threads)).pruned()
    record = replace(
        blend.record, texts=texts, has_exposure=training.has_exposure, folds=draws.folds
    )
    held_out = blend.held_out()
    if np.isnan(held_out[training.weights > 0]).all():
        warn(
            "No row can be left out of bag, since there is a single row or group, or a few rows "
            "hold most of the weight. So this model is not calibrated, and its oob_score_ is NaN.",
            kind="rows_never_out_of_bag",
        )
    if data.classes:
        record = _calibrate_classes(record, spec, data, held_out, draws.n_individuals)
    else:
        spreads = blend.grown[0].spreads
        assert spreads is not None
        record = _calibrate_amounts(record, spec, data, held_out, spreads)
    return replace(record, summary=data.summarize(record.oob))


def _grow_blend(spec: AutoSpec, ensemble: Ensemble) -> Blend:
    if not ensemble.data.classes:
        # A regression decides on its members as it goes.
        with progress_bar(spec.verbose, None) as ensemble.progress:
            return blend_regression(ensemble, spec.effort)
    plans = (recipe.TEXT_CLASSIFIER if ensemble.has_text else recipe.CLASSIFIER)[spec.effort]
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


def _calibrate_classes(
    record: FittedAuto, spec: AutoSpec, data: Data, votes: Floats, n_individuals: float | None
) -> FittedAuto:
    wanted, codes = spec.decision, data.targets[:, 0]
    if not _scored(votes, data).any():
        threshold = 0.5 if is_tuned(wanted.threshold) else wanted.threshold
        wanted = DecisionSpec(False, threshold, wanted.pos_label)
    decision = fit_decision(wanted, votes, codes, data.classes[0], data.weights, n_individuals)
    record, chances = replace(record, decision=decision), decision.probabilities(votes)
    calibration = calibrate_sets(chances, codes, data.weights)
    return replace(
        record, oob=OobResults(_score(record, spec, data, chances), chances, calibration)
    )


def _calibrate_amounts(
    record: FittedAuto, spec: AutoSpec, data: Data, values: Floats, spreads: Floats
) -> FittedAuto:
    means, calibration = values[:, 0], None
    if not record.has_exposure:
        calibration = calibrate_intervals(means, spreads, data.targets[:, 0], data.weights)
    return replace(record, oob=OobResults(_score(record, spec, data, values), means, calibration))


def _scored(values: Floats, data: Data) -> Bools:
    return ~np.isnan(values[:, 0]) & (True if data.weights is None else data.weights > 0)


def _score(record: FittedAuto, spec: AutoSpec, data: Data, values: Floats) -> float:
    rows = _scored(values, data)
    targets, values = data.targets[rows], values[rows]
    weights = None if data.weights is None else data.weights[rows]
    if record.has_exposure and isinstance(spec.oob_score, bool | np.bool_) and rows.any():
        return deviance_explained(targets[:, 0], values[:, 0], weights)
    return score_predictions(
        spec.oob_score, targets, values, data.classes, weights, record.decision
    )
