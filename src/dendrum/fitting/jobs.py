"""A fit that is checked and ready for the engine."""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats
from dendrum._parameters import is_integer
from dendrum.engine.binning.codes import BinnedData, bin_columns
from dendrum.engine.grow.training import TrainingSet, grow_forest
from dendrum.engine.params import TreeParams
from dendrum.fitting.data import Data
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.parameters import resolve_params
from dendrum.fitting.precision import with_precision
from dendrum.fitting.progress import Progress
from dendrum.fitting.spec import Seed, TreeSpec
from dendrum.model.draw import Draw, weigh_rows
from dendrum.model.sampling.strata import plan_sampling
from dendrum.model.trees.forest import Forest
from dendrum.oob.sums import OutOfBag
from dendrum.schema.schema import Schema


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

    def restricted_to(self, rows: Bools) -> "Job":
        """The same fit with no weight on any other rows. Trees draw the same share of these."""
        rule, sampling = self.draw.rule, self.draw.sampling
        assert rule is not None
        assert sampling is not None
        if is_integer(rule.max_samples):
            share = (
                sampling.draws.sum() / rule._replace(max_samples=None).plan(self.data).draws.sum()
            )
            rule = rule._replace(max_samples=float(share))
        data = self.data._replace(
            weights=np.where(rows, 1.0 if self.data.weights is None else self.data.weights, 0.0)
        )
        draw = Draw(self.draw.seed, rule.plan(data), rule)
        return self._replace(data=data, weights=draw.member_weights(data), draw=draw)

    def schema_for(self, trees: Forest) -> Schema:
        """The schema to keep with some trees, which says how their cuts fare in float32."""
        return with_precision(self.data.schema, self.binned.edges, len(self.data.targets), trees)

    def start_out_of_bag(self) -> OutOfBag:
        """Empty sums for the OOB predictions of the trees."""
        data = self.data
        return OutOfBag(self.draw, data.targets, data.n_classes, data.weights, data.classes)


def bin_data(data: Data, weights: Floats | None, params: TreeParams, n_threads: int) -> BinnedData:
    """Turn the columns into codes. Rows of weight zero have no say in the bin edges."""
    kept = None if weights is None or weights.all() else weights > 0
    n_levels, exact = data.schema.n_levels, params.search != "histogram"
    return bin_columns(data.matrix, n_levels, exact=exact, kept=kept, n_threads=n_threads)


def prepare_tree(spec: TreeSpec, data: Data, class_weight: Any, random_state: Seed) -> Job:
    """Check a single tree's specification against the data, and bin its columns."""
    weights = weigh_rows(data, class_weight)
    kept = None if weights is None else weights > 0
    sampling = plan_sampling(len(data.targets), replace=False, kept=kept)
    draw = Draw(draw_seed(random_state), sampling)
    params = resolve_params(spec, data, weights)
    return Job(data, bin_data(data, weights, params, 1), weights, params, draw, 1)
