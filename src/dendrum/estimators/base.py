"""What estimators of several kinds share: the tables that they take, and a list of members."""

from collections.abc import Iterator
from typing import Any

from sklearn.utils import Tags

from dendrum._fitted import Estimator
from dendrum.model.holder import RecordType
from dendrum.schema.checks import check_features
from dendrum.schema.matrices import Matrix
from dendrum.schema.schema import Schema, learn_schema


class TableModel(Estimator[RecordType]):
    """An estimator that takes a table as it is: with gaps, or as a sparse matrix."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class MemberSequence:
    """Lets an ensemble stand for its ``estimators_``, as in ``forest[0]`` and ``len(forest)``."""

    estimators_: Any

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        # Python would ask `__len__`, which an unfitted ensemble can't answer.
        return True


def read_features(
    X: Any, categorical_features: Any = "from_dtype", text_features: Any = None
) -> tuple[Schema, Matrix]:
    """Learn and encode a table that has no target, and warn of likely mistakes."""
    schema, matrix = learn_schema(X, categorical_features, text_features=text_features)
    # Without a score to flatter, rows of one subject need no warning.
    for finding in check_features(X, schema, matrix, has_groups=True):
        finding.warn()
    return schema, matrix
