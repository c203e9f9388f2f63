"""`ForestImputer`, the scikit-learn transformer around the forests that fill gaps."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from dendrum.estimators.base import TableModel, read_features
from dendrum.estimators.imputation.fitting import Fitter, ImputerSpec
from dendrum.estimators.imputation.forms import start_record
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.spec import Seed
from dendrum.model.holder import install, record_of
from dendrum.model.kinds.imputer.filling import FittedImputer, open_dense


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, TableModel[FittedImputer]):
    """Fills the gaps of a table of numbers, categories and dates, with a forest for each column.

    `transform` gives back the same kind of table, with its known cells, types and index untouched.
    It uses only what `fit` learnt, so in a pipeline no test row leaks into training.

    Parameters
    ----------
    forest_params : dict, optional
        Parameters for every forest, such as ``{"n_estimators": 30}``. By default ``max_features``
        is 0.5, and a leaf of numbers has at least 4 rows, so that it is no copy of a cell. To save
        memory, ``min_samples_split`` is 5 above 5,000 rows, and a tree draws at most 20,000.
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
        For each column, the error on known cells that were hidden, with the cells that tend to be
        missing beside them, and filled again by trees that never drew them. For a category it is
        the share of wrong levels. For numbers and dates it is 1 - R², so 0 is perfect and 1 is no
        better than the mean.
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
        random_state: Seed = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column of ``X`` from the others. ``y`` is ignored, so that it can't leak."""
        spec = ImputerSpec(**{one.name: getattr(self, one.name) for one in fields(ImputerSpec)})
        source = open_dense(X)
        schema, matrix = read_features(X, self.categorical_features)
        matrix = np.array(matrix, np.float64, order="C")
        blank = start_record(schema, source, matrix, int(spec.donors), draw_seed(self.random_state))
        return install(self, Fitter(spec, blank, matrix).run())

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
        tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
