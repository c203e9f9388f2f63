"""Fitting forests and predicting on a Dask cluster. This needs the ``dask`` extra."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

__all__ = ["fit", "predict", "predict_proba"]

_Forest = TypeVar("_Forest")


def fit(
    forest: _Forest,
    X: Any,
    y: Any,
    client: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    memory_budget: int | str | None = None,
) -> _Forest:
    """Fit a forest on a cluster. If that fails or is interrupted, the forest stays as it was.

    A table in memory, or a Dask collection within ``memory_budget``, gives bit for bit the forest
    of a local fit. A larger collection is never gathered: each batch of trees learns from its own
    random sample of all the partitions. ``oob_score_`` then comes from up to 100,000 random rows,
    and there are no out-of-bag results for each row.

    Parameters
    ----------
    forest : random forest, extra trees or quantile forest
        The estimator to fit. With ``verbose=1`` it shows its progress.
    X : Dask DataFrame, Dask Array, or anything that the forest's ``fit`` takes
        The training rows.
    y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their labels or values, in the same order.
    client : distributed.Client, cluster or str, default=None
        The cluster, or its scheduler's address. By default, Dask's current client.
    sample_weight, groups : Dask collection or array-like of shape (n_samples,), default=None
        As in the forest's ``fit``. A group may span partitions.
    memory_budget : int or str, default=None
        The bytes, or a size such as "2GB", that each worker thread may spend on the rows of a Dask
        collection and on growing trees from them. By default, what the smallest worker can spare.

    Returns
    -------
    forest
        The same estimator, fitted. It needs the cluster no more.

    Examples
    --------
    >>> import dendrum
    >>> from distributed import LocalCluster
    >>> forest = dendrum.RandomForestClassifier(random_state=0)
    >>> with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
    ...     forest = dendrum.dask.fit(forest, [[0], [1], [8], [9]], list("aabb"), cluster)
    >>> forest.predict([[0.5], [8.5]]).tolist()
    ['a', 'b']
    """
    _load("_fitting").fit(forest, (X, y, sample_weight, groups), client, memory_budget)
    return forest


def predict(model: "BaseEstimator", X: Any) -> Any:
    """Predict lazily, partition by partition. Each worker receives the model once.

    Parameters
    ----------
    model : estimator
        Any fitted model or pipeline. Another library's is first tried on one row, to learn the
        type and the shape of its predictions.
    X : Dask DataFrame or Dask Array
        The rows.

    Returns
    -------
    Dask Series or Dask Array
        A Series with the index of a DataFrame, or an Array for an Array. Several outputs give a
        column each.

    Examples
    --------
    >>> import dask.array, dendrum
    >>> tree = dendrum.DecisionTreeClassifier().fit([[0], [9]], ["low", "high"])
    >>> rows = dask.array.from_array([[1], [8], [2]], chunks=2)
    >>> dendrum.dask.predict(tree, rows).compute().tolist()
    ['low', 'high', 'low']
    """
    return _load("_predicting").predict(model, X)


def predict_proba(model: "BaseEstimator", X: Any) -> Any:
    """Predict the probability of each class lazily, as `predict` does the labels.

    Parameters
    ----------
    model : estimator
        Any fitted classifier that has ``predict_proba``.
    X : Dask DataFrame or Dask Array
        The rows.

    Returns
    -------
    Dask DataFrame or Dask Array
        A column for each of ``classes_``. Several outputs give a list with one for each.

    Examples
    --------
    >>> import dask.array, dendrum
    >>> tree = dendrum.DecisionTreeClassifier().fit([[0], [9]], ["low", "high"])
    >>> dendrum.dask.predict_proba(tree, dask.array.from_array([[1], [8]])).compute().tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    return _load("_predicting").predict_proba(model, X)


def _load(name: str) -> ModuleType:
    """A module of this package, imported late so that `help` works without Dask."""
    try:
        import_module("distributed")
    except ImportError as error:
        raise ImportError(
            "Working on a cluster needs Dask. Install it with: "
            'pip install "dask[array,dataframe,distributed]"'
        ) from error
    return import_module(f"{__name__}.{name}")
