"""The recipe of a causal forest: centre, grow honest trees, scale their answers, and sum up."""

from dataclasses import replace

import numpy as np

from dendrum._arrays import Longs
from dendrum._threads import thread_count
from dendrum.estimators.causal import inference
from dendrum.estimators.causal.centring import centre
from dendrum.estimators.causal.honest import grow_honest_forest
from dendrum.estimators.causal.study import Study
from dendrum.fitting.data import Data
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.forest import fit_forest
from dendrum.fitting.jobs import bin_data
from dendrum.fitting.parameters import resolve_params
from dendrum.fitting.spec import ForestSpec, TreeSpec
from dendrum.model.calibration import OobResults
from dendrum.model.draw import DrawRule
from dendrum.model.kinds.causal.effects import FittedCausal
from dendrum.model.kinds.causal.findings import Findings
from dendrum.schema.notices import Notice, collecting

# Weights act in the sums, and every row is as likely to be in a tree's half as any other.
HALVES = DrawRule(replace=False, max_samples=0.5, weighting="multiply")

# A leaf holds at least this share of the table. That bounds a tree at 2,000 leaves, since it
# splits on a quarter of the rows.
_LEAST_SHARE = 1 / 8000
_CENTRING_LEAF, _CENTRING_FEATURES, _OVERLAP_TREES = 5, 32, 20


def fit_causal(spec: ForestSpec, study: Study, given: Data, labels: Longs | None) -> FittedCausal:
    """Fit a causal forest to a study, which was read from the rows ``given``, with their labels."""
    data, seeds = study.data, np.random.default_rng(draw_seed(spec.random_state))
    params, least = resolve_params(spec.tree, data, None), int(_LEAST_SHARE * len(study.rows))
    binned = bin_data(data, None, params, thread_count(spec.n_jobs))
    tree = replace(spec.tree, min_samples_leaf=max(params.min_rows_leaf, least))
    spec = replace(spec, tree=tree, random_state=seeds)
    plain = TreeSpec(
        max_features=max(_CENTRING_FEATURES, params.max_features),
        min_samples_leaf=max(_CENTRING_LEAF, 2 * least),
    )

    centred = centre(study, replace(spec, tree=plain), binned)
    forest = grow_honest_forest(study, centred, spec, binned)
    scaling, slope = inference.fit_scaling(study, centred, forest.answers)
    effects, lacking = scaling.effects(forest.answers), centred.lacks_overlap
    inference.warn_of_wild_outcome(study, centred)
    if study.may_be_coded:
        inference.check_amounts(study, centred, effects)

    no_overlap, share = None, float(np.average(lacking, weights=study.weights))
    if lacking.any():
        marked = data._replace(targets=lacking[:, None].astype(np.float64))
        small = replace(spec, tree=plain, n_estimators=_OVERLAP_TREES, verbose=0)
        no_overlap = fit_forest(small, marked).trees
        problem = (
            f"{share:.0%} of the rows have no overlap: rows like them nearly all had the same "
            "treatment. Their effect is unknown (NaN), and so is the average over all the rows."
        )
        Notice("no_overlap", problem, figures={"share": share}).warn()

    by_row = inference.score_rows(study, centred, scaling, forest.answers, seeds)
    averages = inference.find_averages(study, centred, effects) | {"overlap": scaling.average}
    targeting = inference.trace_targeting(by_row)
    findings = Findings(averages, slope, targeting, data.schema.fold(forest.importances), share)
    record = FittedCausal(
        data.schema, study.arms, forest.trees, forest.shared_by, scaling, no_overlap, findings
    )
    if not np.array_equal(study.rows, np.arange(len(given.targets))):
        # A row of weight zero was in no tree, and a counted row has the effect of its last copy.
        with collecting():
            of_given = record.effects(given.matrix, spec.n_jobs)
        of_given[study.rows] = by_row.effects
        by_row = by_row._replace(effects=of_given)
    summary = given.summarize(OobResults(np.nan, by_row.effects))
    return replace(record, summary=summary, by_row=by_row._replace(labels=labels))
