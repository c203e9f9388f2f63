"""The arguments of a bag's methods. Its members get the user's own kind of table."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import DataConversionWarning

from dendrum._arrays import Floats, Ints
from dendrum.fitting.data import settle_classes
from dendrum.fitting.weightless import rows_that_count
from dendrum.model.draw import Classes, Digest, digest_training
from dendrum.model.kinds.bag.raw_table import RawTable
from dendrum.oob.positive import find_positive
from dendrum.oob.scoring import Scoring, check_scoring, is_one_sided, scoring_name
from dendrum.schema.checks import check_alignment
from dendrum.schema.notices import warn
from dendrum.schema.targets import check_weights, encode_groups, encode_labels, encode_values


class BagData(NamedTuple):
    """The checked arguments of a fit. A regression has no classes."""

    table: RawTable
    classes: Classes
    targets: NDArray[Any]
    weights: Floats | None
    groups: Ints | None

    @property
    def matrix(self) -> Any:
        """Numbers that show which rows tie."""
        return self.table.as_numbers()

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The classes of each output, or 0 for each output of a regression."""
        return tuple(map(len, self.classes)) or (0,) * self.targets.shape[1]

    def digest(self) -> Digest:
        """A checksum for each argument."""
        return digest_training(self.table.fingerprint(), self.targets, self.weights, self.groups)


def read_bag_data(
    bag: BaseEstimator,
    table: RawTable,
    y: Any,
    sample_weight: Any,
    groups: Any,
    known: Classes | None = None,
) -> BagData:
    """Check and encode what comes with the rows, by a fit's ``known`` classes if given."""
    n_rows = table.shape[0]
    classes, targets = (
        encode_labels(y, n_rows) if is_classifier(bag) else ([], encode_values(y, n_rows))
    )
    if len(classes) > 1:
        raise ValueError(
            f"y should be a 1d array, but has {len(classes)} columns. For several outputs, "
            "use a forest or wrap this model in scikit-learn's MultiOutputClassifier."
        )
    if classes and np.asarray(y).ndim == 2:
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
    weights = check_weights(sample_weight, n_rows)
    if classes:
        kept = rows_that_count(sample_weight, weights)
        classes, targets = settle_classes(classes, targets, kept, known)
    check_alignment(table.data, y=y, sample_weight=sample_weight, groups=groups)
    return BagData(table, classes, targets, weights, encode_groups(groups, n_rows))


def check_bag_scoring(scoring: Scoring, data: BagData) -> None:
    """Check ``oob_score``. A bag has no ``pos_label``, so a one-sided scorer must bring its own."""
    check_scoring("oob_score", scoring, data.targets, data.classes)
    is_unclear = bool(data.classes) and find_positive(data.classes[0]) is None
    if is_unclear and is_one_sided(scoring, data.targets, data.classes):
        first, second = data.classes[0].tolist()
        raise ValueError(
            f"The score {scoring_name(scoring, True)!r} is about one class, and that could be "
            f"{first!r} or {second!r}. Name it, as in make_scorer(f1_score, pos_label={first!r})."
        )
