"""What the family's estimators share: reading a table, and the attributes of its columns."""

from typing import Any

from sklearn.utils import Tags

from dendrum._fitted import Estimator, RecordType
from dendrum.schema.checks import check_features
from dendrum.schema.schema import Matrix, Schema, learn_schema


class FamilyModel(Estimator[RecordType]):
    """An estimator that takes gaps, and is fitted once it has its record."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def read_features(
    model: Any, X: Any, known: Schema | None = None, *, has_groups: bool = True
) -> tuple[Schema, Matrix]:
    """Encode a training table by a ``known`` schema, or learn one and warn of likely mistakes.

    Repeated subjects get a warning unless ``has_groups``, which a fit without groups leaves True.
    """
    if known is not None:
        return known, known.encode(X)
    schema, matrix = learn_schema(X, model.categorical_features)
    for finding in check_features(X, schema, matrix, has_groups=has_groups):
        finding.warn()
    return schema, matrix
