"""What an AutoForest is asked to do, and the arguments of its fit as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from dendrum._arrays import Floats, Ints
from dendrum._parameters import ParameterError, is_integer
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.spec import Seed, TableSpec, check_verbose
from dendrum.model.draw import Classes, Digest, Draw
from dendrum.model.kinds.auto.added_columns import N_FOLDS
from dendrum.model.kinds.auto.text import with_checksums
from dendrum.model.kinds.auto.vocabulary import Texts
from dendrum.model.ties import find_ties
from dendrum.oob.decisions import DecisionSpec
from dendrum.oob.scoring import Scoring
from dendrum.schema.notices import warn
from dendrum.schema.schema import Schema
from dendrum.schema.targets import relative_weights


@dataclass(frozen=True)
class AutoSpec:
    """An AutoForest's parameters, less those that say how to read the table."""

    effort: int
    monotonic_cst: Sequence[int] | Mapping[Any, int] | None
    oob_score: Scoring
    decision: DecisionSpec
    random_state: Seed
    n_jobs: int | None
    verbose: int

    def __post_init__(self) -> None:
        check_verbose(self.verbose)
        if not is_integer(self.effort) or self.effort not in (1, 2):
            raise ParameterError("effort", "1 or 2", self.effort)
        if isinstance(self.oob_score, bool | np.bool_) and not self.oob_score:
            expected = "True, a function, a scorer or a scorer's name, as AutoForest always has one"
            raise ParameterError("oob_score", expected, self.oob_score)


@dataclass(frozen=True)
class Training:
    """Training rows, with the cells of each column of free text by its position.

    With an exposure the targets are rates, and the weights include the exposure.
    """

    data: Data
    texts: Mapping[int, Texts]
    has_exposure: bool

    @cached_property
    def drawn(self) -> Data:
        """The rows as a draw and a digest see them, which tells them apart by their texts too."""
        return self.data._replace(matrix=with_checksums(self.data.matrix, self.texts))

    @property
    def digest(self) -> Digest:
        """Checksums of the arguments."""
        return self.drawn.digest()

    @property
    def weights(self) -> Floats:
        """Each row's weight, with 1 as the largest."""
        return relative_weights(self.data.weights, len(self.data.targets))

    def deal_folds(self, draw: Draw) -> Ints:
        """Each row's fold. A group stays whole, and so do the outcomes of a cell of counts."""
        assert draw.sampling is not None
        assert draw.rule is not None
        units, n_units = draw.sampling.units, draw.sampling.n_units
        if draw.rule.ties == "counts":
            units = find_ties(self.drawn.matrix)
            n_units = int(units.max()) + 1
        # Unlike the newer generators, this one is sure to give the same numbers in every NumPy.
        order = np.random.RandomState(draw.seed % 2**32).permutation(n_units)
        folds = np.append(order % N_FOLDS, 0).astype(np.int32)
        return folds[:-1] if units is None else folds[units]


def read_training(
    spec: TableSpec,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
    known: tuple[Schema, Classes] | None = None,
) -> Training:
    """`read_data`, for one output, and with free text and an exposure."""
    data = read_data(spec, X, y, sample_weight, groups, known, exposure=exposure)
    if data.targets.shape[1] > 1:
        raise ValueError(
            f"AutoForest predicts one output, but y has {data.targets.shape[1]}. "
            "Fit a model for each, or use a random forest, which takes several."
        )
    if known is None and np.asarray(y).ndim == 2:
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
    if exposure is not None and not data.targets.any():
        raise ValueError("Every count in y is 0, so there is no rate to learn.")
    return Training(data, data.schema.texts(X), exposure is not None)
