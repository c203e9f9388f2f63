"""Copying, fitting and asking the members of a bag."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from dendrum._arrays import Floats, Longs
from dendrum._fitted import Estimator
from dendrum.estimators.bagging.inputs import BagData
from dendrum.estimators.base import read_features
from dendrum.estimators.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from dendrum.model.draw import Draw
from dendrum.model.holder import record_of
from dendrum.model.kinds.bag.raw_table import RawTable
from dendrum.model.kinds.bag.voting import predict_member, voting_method


def template_of(bag: BaseEstimator) -> Any:
    """The estimator that a bag copies."""
    if bag.estimator is not None:
        return bag.estimator
    return DecisionTreeClassifier() if isinstance(bag, ClassifierMixin) else DecisionTreeRegressor()


def usable_features(template: Any, table: RawTable) -> Longs:
    """The columns that members draw from. Dendrum's own get none that they would leave out."""
    is_own = isinstance(template, Estimator)
    if not is_own or str(getattr(template, "categorical_features", "from_dtype")) != "from_dtype":
        return np.arange(table.shape[1])
    schema, _ = read_features(table.data, text_features=getattr(template, "text_features", None))
    return np.flatnonzero([column.kind != "ignored" for column in schema.columns])


def any_member(bag: BaseEstimator) -> Any:
    """A fitted member, or else the template, to see which methods it has."""
    return bag[0] if hasattr(bag, "estimators_") else template_of(bag)


def member_method(bag: BaseEstimator, method: str) -> str:
    """The members' method that answers one of the bag's."""
    if not isinstance(bag, ClassifierMixin):
        return method
    return voting_method(any_member(bag), method, bag.voting == "hard")


def each_member(bag: BaseEstimator, ask: Callable[[int], Any], table: RawTable) -> Iterator[Any]:
    """Yield ``ask(index)`` for each member in order, on threads if the table is worth it."""
    return record_of(bag).each_member(ask, table, bag.n_jobs)


def predict_left_out(
    bag: BaseEstimator, data: BagData, draw: Draw
) -> Iterator[tuple[Longs, Floats]]:
    """Yield each member's out-of-bag rows, and what it predicts for them."""
    method, n_classes = member_method(bag, "predict"), data.n_classes[0]

    def ask(index: int) -> tuple[Longs, Floats]:
        rows = np.flatnonzero(draw.left_out(index))
        if len(rows) == 0:
            return rows, np.empty((0, n_classes or len(data.n_classes)))
        X = data.table.take(rows, bag.estimators_features_[index])
        return rows, predict_member(bag[index], method, X, n_classes, {})

    return each_member(bag, ask, data.table)


def takes(estimator: BaseEstimator, parameter: str) -> bool:
    """Whether an estimator's ``fit`` accepts a parameter or, with routing on, asks for it."""
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(estimator).consumes("fit", [parameter]))
    return bool(has_fit_parameter(estimator, parameter))


def seeded_copy(estimator: BaseEstimator, random: np.random.Generator) -> Any:
    """An unfitted copy with a seed of its own, as has every step inside it."""
    member = clone(estimator)
    names = sorted(name for name in member.get_params() if name.split("__")[-1] == "random_state")
    member.set_params(**{name: int(random.integers(2**31 - 1)) for name in names})
    return member


def fit_on_rows(
    member: Any,
    table: RawTable,
    y: NDArray[Any],
    rows: Longs,
    features: Longs,
    params: dict[str, Any],
) -> None:
    """Fit a member on copies of its rows, and of any metadata that has an entry for each row."""

    def for_rows(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if shape[:1] != table.shape[:1]:
            return value
        return RawTable(value).take(rows) if len(shape) == 2 else np.asanyarray(value)[rows]

    metadata = {name: for_rows(value) for name, value in params.items()}
    member.fit(table.take(rows, features), y[rows], **metadata)
