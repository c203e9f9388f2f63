"""`ForestImputer`, the scikit-learn transformer around the forests that fill gaps."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from dendrum._arrays import Floats
from dendrum._fitted import install, record_of
from dendrum._parameters import ParameterError, check_flag, check_integer
from dendrum.estimators.base import FamilyModel, read_features
from dendrum.estimators.imputation.fitting import Fitter
from dendrum.fitting.draws import draw_seed
from dendrum.model.kinds.imputer.filling import FittedImputer, open_dense
from dendrum.model.kinds.imputer.writing import is_whole
from dendrum.schema.naming import listing
from dendrum.schema.schema import Column, Schema
from dendrum.schema.vectors import Vector

# The parameters that mean the same to a classifier and to a regression.
_FOREST_PARAMETERS = (
    *("n_estimators", "max_depth", "min_samples_split", "min_samples_leaf", "max_features"),
    *("min_weight_fraction_leaf", "max_leaf_nodes", "bootstrap", "max_samples", "split_search"),
    "verbose",
)
# A day, an hour, a minute and a second.
_TIME_STEPS = (86_400, 3600, 60, 1)


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, FamilyModel[FittedImputer]):
    """Fills the gaps of a table of numbers, categories and dates, with a forest for each column.

    `transform` gives back the same kind of table, with its known cells, types and index untouched.
    It uses only what `fit` learnt, so in a pipeline no test row leaks into training.

    Parameters
    ----------
    forest_params : dict, optional
        Parameters for every forest, such as ``{"n_estimators": 30}``. By default ``max_features``
        is 0.5. To save memory, ``min_samples_split`` is 5 above 5,000 rows, and a tree draws at
        most 20,000.
    max_iter : int, default=10
        The most rounds. The fit stops sooner, once a round hardly lowers the error.
    donors : int, default=0
        With 0, a gap gets the forest's prediction, which has the least error but too little
        spread. Otherwise it gets the real value of one of this many training rows with the nearest
        prediction, and a category gets a level drawn by the trees' votes. For multiple
        imputation, use about 5, and fit once for each ``random_state``.
    skip_complete : bool, default=False
        Whether to save the forests of the columns that have no gap in training. Gaps there in new
        rows then get the median or the commonest level.
    n_jobs, random_state, categorical_features
        As for `RandomForestClassifier`.

    Attributes
    ----------
    oob_error_ : pandas.Series
        For each column, the error on known cells that were hidden and filled again by trees that
        never drew them. For a category it is the share of wrong levels. For numbers and dates it
        is 1 - R², so 0 is perfect and 1 is no better than the mean.
    n_iter_ : int
        The number of rounds.

    Examples
    --------
    >>> import pandas as pd
    >>> from dendrum import ForestImputer
    >>> pets = pd.DataFrame({"kind": ["cat", "dog"] * 20, "kg": [4.0, 30.0] * 20})
    >>> pets.loc[0, "kg"], pets.loc[1, "kind"] = None, None
    >>> ForestImputer(random_state=0).fit_transform(pets).head(2).round().to_dict("list")
    {'kind': ['cat', 'dog'], 'kg': [4.0, 30.0]}
    """

    def __init__(
        self,
        forest_params: dict[str, Any] | None = None,
        *,
        max_iter: int = 10,
        donors: int = 0,
        skip_complete: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column of ``X`` from the others. ``y`` is ignored, so that it can't leak."""
        parameters = _check_forest_params(self.forest_params) | {"n_jobs": self.n_jobs}
        max_iter = check_integer("max_iter", self.max_iter, 1)
        n_donors = check_integer("donors", self.donors, 0)
        skip_complete = check_flag("skip_complete", self.skip_complete)
        source = open_dense(X)
        schema, matrix = read_features(self, X)
        matrix = np.array(matrix, np.float64, order="C")
        known = [values[~np.isnan(values)] for values in matrix.T]
        _refuse_empty_columns(schema, known)

        seed = draw_seed(self.random_state)
        fitter = Fitter(schema, matrix, parameters, seed, n_donors > 0)
        forests, errors, n_rounds = fitter.run(max_iter, skip_complete)
        typical = np.array(list(map(_typical, schema.columns, known)))
        vectors = map(source.vector, range(len(known)))
        steps = np.array(list(map(_find_step, schema.columns, vectors, known)))
        parts = forests, fitter.order, typical, steps, errors, n_donors, seed, n_rounds
        return install(self, FittedImputer(schema, *parts))

    def _attributes(self, record: FittedImputer) -> dict[str, Any]:
        import pandas as pd

        errors = pd.Series(record.errors.copy(), record.schema.names)
        return record.attributes() | {"oob_error_": errors}

    def transform(self, X: Any) -> Any:
        """A copy of ``X`` with its gaps filled.

        A data frame's columns are matched by name, and any others are kept as they are. A level
        that was not seen in training stays too.
        """
        record = record_of(self)
        if self._is_relabelled():
            source = open_dense(X)
            if (places := record.schema.locate(source)) is not None:
                X = source.select(places).native()
        return record.transform(X, n_jobs=self.n_jobs)

    def _is_relabelled(self) -> bool:
        """Whether `set_output` will name the result's columns by their order in the fit."""
        chosen = getattr(self, "_sklearn_output_config", {})
        return bool(chosen.get("transform", get_config()["transform_output"]) != "default")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_forest_params(given: Any) -> dict[str, Any]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or given.keys() - set(_FOREST_PARAMETERS):
        expected = f"None or a dict with keys among {', '.join(_FOREST_PARAMETERS)}"
        raise ParameterError("forest_params", expected, given)
    return dict(given)


def _refuse_empty_columns(schema: Schema, known: list[Floats]) -> None:
    names = [name for name, one in zip(schema.display_names, known, strict=True) if not len(one)]
    if names:
        raise ValueError(
            f"X has no known value in {listing(map(repr, names))}, so there is nothing to fill its "
            "gaps from. Leave out such a column."
        )


def _typical(column: Column, known: Floats) -> float:
    if column.kind == "categorical":
        return float(np.bincount(known.astype(np.int64)).argmax())
    return float(np.quantile(known, 0.5, method="lower"))


def _find_step(column: Column, vector: Vector, known: Floats) -> float:
    """What a column's fills are rounded to, so that whole days and integers stay whole."""
    if column.kind == "datetime" or column.cell_format.time == "seconds":
        return float(next((step for step in _TIME_STEPS if not (known % step).any()), 0))
    return float(column.kind == "numeric" and is_whole(vector))
