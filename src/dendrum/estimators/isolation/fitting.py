"""An isolation forest's fit: its samples, its trees, and the score that makes a row an outlier."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dendrum._arrays import Floats
from dendrum._parameters import (
    ParameterError,
    check_flag,
    check_integer,
    is_auto,
    is_fraction,
    is_integer,
)
from dendrum._threads import thread_count
from dendrum.estimators.isolation import growing
from dendrum.estimators.isolation.offset import find_offset
from dendrum.estimators.isolation.usual import measure_level_chances, measure_ranges
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.progress import progress_bar
from dendrum.fitting.spec import Seed, check_growth, check_verbose, count_drawn_features
from dendrum.model.kinds.isolation.paths import FittedIsolation
from dendrum.model.kinds.isolation.samples import Samples
from dendrum.model.trees.builder import join
from dendrum.schema.notices import warn
from dendrum.schema.schema import Schema

_USUAL_SAMPLE = 256
# The trees whose samples give each column's usual range.
_RANGE_TREES = range(15)


@dataclass(frozen=True)
class IsolationSpec:
    """The parameters of an `IsolationForest` fit. A warm start adds to a ``previous`` record."""

    n_estimators: int
    max_samples: float | str
    contamination: float | str
    max_features: float
    bootstrap: bool
    n_jobs: int | None
    random_state: Seed
    verbose: int
    previous: FittedIsolation | None

    def __post_init__(self) -> None:
        check_integer("n_estimators", self.n_estimators, 1)
        check_flag("bootstrap", self.bootstrap)
        check_verbose(self.verbose)
        share = self.contamination
        if not (is_auto(share) or (is_fraction(share) and 0 < float(share) <= 0.5)):
            raise ParameterError("contamination", "'auto' or a float in (0, 0.5]", share)


def fit_isolation(
    spec: IsolationSpec, schema: Schema, matrix: Any, weights: Floats | None
) -> FittedIsolation:
    """Fit on a dense or CSR matrix, which is as any previous record's trees read it."""
    n_rows, previous = matrix.shape[0], spec.previous
    weights = None if weights is None or np.ptp(weights) == 0 else weights
    counts = np.ones(n_rows) if weights is None else _as_counts(weights)
    samples = Samples(
        previous.seed if previous else draw_seed(spec.random_state),
        n_rows,
        _count_rows(spec.max_samples, int(np.count_nonzero(counts)), round(counts.sum())),
        # Drawn once at most, a heavy row would count for no more than a light one.
        bool(spec.bootstrap) or weights is not None,
        weights,
    )
    record = _grow(spec, schema, matrix, counts, samples)
    if is_auto(spec.contamination):
        return replace(record, offset=find_offset(record, matrix, samples, spec.n_jobs))
    scores, share = record.scores(matrix, spec.n_jobs), float(spec.contamination)
    method: Any = "linear" if weights is None else "inverted_cdf"
    return replace(record, offset=float(np.quantile(scores, share, method=method, weights=weights)))


def _grow(
    spec: IsolationSpec, schema: Schema, matrix: Any, counts: Floats, samples: Samples
) -> FittedIsolation:
    previous, width = spec.previous, matrix.shape[1]
    new = range(previous.trees.n_trees if previous else 0, spec.n_estimators)
    n_drawn, features = count_drawn_features(spec.max_features, width), None
    if n_drawn < width:
        features = growing.draw_features(samples.seed, new, width, n_drawn)
    if previous:
        _check_warm_start(previous, new, samples.size, n_drawn)
        if not new:
            return previous
    n_levels = np.diff(previous.trees.level_starts) if previous else schema.n_levels
    with progress_bar(spec.verbose, len(new)) as progress:
        grower = growing.IsolationGrower(
            matrix, n_levels, samples, thread_count(spec.n_jobs), progress
        )
        trees = grower.grow(new, features)
    if previous is None:
        return FittedIsolation(
            schema,
            measure_ranges(n_levels, matrix, counts, samples.rows(_RANGE_TREES)),
            measure_level_chances(n_levels, matrix, counts),
            trees,
            features,
            samples.seed,
            samples.size,
            sampling=samples,
        )
    is_same = previous.sampling is not None and previous.sampling.equals(samples)
    return replace(
        previous,
        trees=join([previous.trees, trees], spec.n_estimators),
        features=None if features is None else np.r_[previous.features, features],
        sampling=samples if is_same else None,
    )


def _as_counts(weights: Floats) -> Floats:
    """How many observations each row stands for. Other weights than whole ones average 1."""
    return weights / weights[weights > 0].mean() if (weights % 1).any() else weights


def _count_rows(max_samples: Any, n_rows: int, n_observations: int) -> int:
    if is_auto(max_samples):
        return min(_USUAL_SAMPLE, n_observations)
    if is_integer(max_samples) and max_samples >= 1:
        if max_samples > n_rows:
            warn(
                f"max_samples ({max_samples}) is greater than the total number of samples "
                f"({n_rows}). max_samples will be set to n_samples for estimation."
            )
        return int(min(max_samples, n_rows))
    if is_fraction(max_samples) and 0 < max_samples <= 1:
        return max(int(max_samples * n_rows), 1)
    expected = "'auto', an int of at least 1 or a float in (0, 1]"
    raise ParameterError("max_samples", expected, max_samples)


def _check_warm_start(previous: FittedIsolation, new: range, size: int, n_drawn: int) -> None:
    check_growth(new.stop, new.start)
    width = previous.trees.n_features if previous.features is None else len(previous.features.T)
    before = previous.sample_size, width
    if before != (size, n_drawn):
        raise ValueError(
            "With warm_start, all trees must draw as many rows and features, or their paths can't "
            f"be compared. The earlier trees drew {before[0]} and {before[1]}, and the new ones "
            f"would draw {size} and {n_drawn}."
        )
    if not new:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
