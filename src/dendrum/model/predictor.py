"""A fitted model for serving, without the estimator that fitted it."""

from functools import partial, update_wrapper
from typing import Any

from dendrum.model.base import FittedModel
from dendrum.model.holder import RecordHolder


class Predictor(RecordHolder[FittedModel]):
    """A saved model that only predicts, as `dendrum.load_predictor` gives it.

    It has the estimator's methods for new rows, such as ``predict``, ``predict_proba`` and
    ``predict_interval``, and its fitted attributes, such as ``classes_`` and ``feature_names_in_``.

    Attributes
    ----------
    n_jobs : int or None
        The threads for a large batch.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self.n_jobs: int | None = None

    def _adopt(self, record: FittedModel) -> FittedModel:
        return record.final

    def _methods(self) -> tuple[str, ...]:
        return self._record.methods if "_record" in vars(self) else ()

    def __getattr__(self, name: str) -> Any:
        if name not in self._methods():
            raise AttributeError(
                f"This predictor has no {name!r}. Its methods are {', '.join(self._methods())}. "
                "dendrum.load gives the whole estimator."
            )
        method = getattr(self._record, name)
        return update_wrapper(partial(method, n_jobs=self.n_jobs), method, ("__doc__",), ())

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._methods()]

    def __repr__(self) -> str:
        return f"<Predictor of {self._name}: {', '.join(self._methods())}>"
