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


def read_features(X: Any, categorical_features: Any) -> tuple[Schema, Matrix]:
    """Learn and encode a table that has no target, and warn of likely mistakes."""
    schema, matrix = learn_schema(X, categorical_features)
    # Without a score to flatter, rows of one subject need no warning.
    for finding in check_features(X, schema, matrix, has_groups=True):
        finding.warn()
    return schema, matrix
