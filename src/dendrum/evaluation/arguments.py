"""The arguments of `evaluate` and `write_report`, as a `Dataset` for a fitted model."""

from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from dendrum._arrays import Floats
from dendrum.evaluation import models
from dendrum.evaluation.dataset import Dataset, Origin
from dendrum.evaluation.models import Model
from dendrum.evaluation.tasks.base import Predictions
from dendrum.evaluation.tasks.classification import Classification
from dendrum.evaluation.tasks.effects import Effects
from dendrum.evaluation.tasks.regression import Rates, Regression
from dendrum.evaluation.tasks.survival import Survival
from dendrum.evaluation.words import count, listing
from dendrum.model.holder import record_of
from dendrum.schema.checks import check_alignment
from dendrum.schema.notices import InputError, Notice, Option
from dendrum.schema.sources import open_source
from dendrum.schema.targets import check_weights, encode_groups, encode_labels, encode_values

_MOST_SPARSE_CELLS = 50_000_000


def as_frame(X: Any) -> pd.DataFrame:
    """Any table that a model takes, as a data frame."""
    if isinstance(X, pd.DataFrame):
        return X
    if issparse(X):
        if (n_cells := X.shape[0] * X.shape[1]) > _MOST_SPARSE_CELLS:
            raise ValueError(
                f"An evaluation makes a sparse X dense, so it may have {_MOST_SPARSE_CELLS:,} "
                f"cells at most, not {n_cells:,}."
            )
        return pd.DataFrame(X.toarray())
    table = nw.from_native(X, eager_only=True, pass_through=True)
    return table.to_pandas() if isinstance(table, nw.DataFrame) else pd.DataFrame(X)


def split_columns(model: Model, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table's columns that the model reads, in the model's order, and its other columns."""
    schema = models.schema_of(model)
    if schema.names is not None and not set(schema.names).isdisjoint(table.columns):
        # New rows may lack a column that the model leaves out.
        left_out = [one.name for one in schema.columns if one.kind == "ignored"]
        table = table.assign(**{name: None for name in left_out if name and name not in table})
    places = schema.locate(open_source(table, "X")) or range(table.shape[1])
    others = np.setdiff1d(np.arange(table.shape[1]), places)
    return table.iloc[:, list(places)], table.iloc[:, others]


def read_dataset(model: Model, X: Any, y: Any, *, pos_label: Any = None, **others: Any) -> Dataset:
    """Some rows and their answers. ``others`` are the weights, groups, exposure or treatment."""
    given = {name: value for name, value in others.items() if value is not None}
    check_alignment(X, y=y, **given)
    features, unused = split_columns(model, as_frame(X))
    weights = check_weights(given.get("sample_weight"), len(features))
    groups = encode_groups(given.get("groups"), len(features))
    each = np.ones(len(features)) if weights is None else weights
    roles = {name.removeprefix("sample_"): _name_of(value, name) for name, value in given.items()}
    roles = {"weights" if role == "weight" else role: name for role, name in roles.items()}
    n_weightless = len(each) - int(np.count_nonzero(each))
    roles["target"] = _name_of(y, "y")
    if "treatment" in given:
        truth: Predictions = _read_study(model, y, each, given["treatment"], roles)
    else:
        truth = _read_truth(model, y, each, pos_label, given.get("exposure"))
    truth = replace(truth, groups=groups)
    origin = Origin(
        roles=roles,
        dropped={"weight zero": n_weightless} if n_weightless else {},
    )
    return Dataset(features, truth, places_of(features), origin, weights, groups, unused=unused)


def read_by(by: Any, X: Any) -> pd.Series | None:
    """The column to slice by, from its name or its values."""
    if by is None:
        return None
    table = as_frame(X)
    if np.ndim(by) == 0:
        if by not in table.columns:
            names = listing([repr(name) for name in table.columns], 20)
            raise ValueError(f"by={by!r} is no column of X, which has {names}.")
        return table[by]
    check_alignment(X, by=by)
    if np.shape(by) != (len(table),):
        raise ValueError(
            f"by must be one column's name, or a value for each of the {len(table):,} rows, but "
            f"its shape is {np.shape(by)}."
        )
    return pd.Series(by).rename(_name_of(by, "by"))


def places_of(X: pd.DataFrame) -> np.ndarray:
    """The rows' labels if those only number them, or else their positions: never an identifier."""
    is_numbering = X.index.dtype.kind in "iu" and X.index.name is None
    return X.index.to_numpy() if is_numbering else np.arange(len(X))


def _name_of(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return default if name in (None, "") else str(name)


def _read_truth(
    model: Model, y: Any, weights: Floats, pos_label: Any, exposure: Any
) -> Predictions:
    task, n_rows = record_of(model).task, len(weights)
    if pos_label is not None and task != "classification":
        raise ValueError("A positive class needs a classifier, and this model is none.")
    if exposure is not None and not models.predicts_rates(model):
        raise ValueError("This model was fitted without an exposure, so it predicts no rates.")
    if exposure is None and models.predicts_rates(model):
        remedy = ("Pass ", Option("exposure"), ", as in the fit.")
        raise InputError("no_exposure", "This model predicts rates, and not counts.", remedy)
    if task == "classification":
        return _read_labels(model, y, weights, pos_label)
    if task == "survival":
        record = record_of(model)
        truth = Survival.read(y, weights, model.get_params()["censored"], record.causes.tolist())
        return truth.at_round_times(record.curves.times[-1]) if record.curves else truth
    if task == "effects":
        raise ValueError(
            "No row's true effect is known, so new rows can't score a causal forest, and can only "
            "be checked for drift. Its report is on the training rows, with their treatment."
        )
    if task != "regression":
        raise ValueError(f"{type(model).__name__} has no answers to be scored against.")
    amounts = _one_output(encode_values(y, n_rows))
    if exposure is None:
        return Regression(targets=amounts, weights=weights)
    return Rates.of(amounts, exposure, weights)


def _read_study(
    model: Model, y: Any, weights: Floats, treatment: Any, roles: dict[str, str]
) -> Effects:
    if record_of(model).task != "effects":
        raise ValueError("A treatment needs a CausalForest, and this model is none.")
    if len(treatment) != len(weights):
        raise ValueError(f"X has {len(weights):,} rows, but the treatment has {len(treatment):,}.")
    outcomes = _one_output(encode_values(y, len(weights)))
    return Effects.of(outcomes, roles, weights=weights, treatment=np.asarray(treatment).ravel())


def _one_output(values: np.ndarray) -> np.ndarray:
    if values.shape[1] > 1:
        raise ValueError(f"An evaluation takes one output, not {values.shape[1]}.")
    return values[:, 0]


def _read_labels(model: Model, y: Any, weights: Floats, pos_label: Any) -> Classification:
    """The model's classes come first, and then any others that rows with a weight have."""
    classes, codes = encode_labels(y, len(weights))
    codes, found, known = _one_output(codes), classes[0].tolist(), models.classes_of(model)
    present = [found[code] for code in np.unique(codes[weights > 0])]
    new = [label for label in present if label not in set(known)]
    places = {label: place for place, label in enumerate([*known, *new])}
    targets = np.array([places.get(label, 0) for label in found])[codes]
    if new:
        theirs, ours = (listing([repr(label) for label in one]) for one in (new, known))
        if len(new) == len(present):
            raise ValueError(f"The labels of these rows are {theirs}, but the model's are {ours}.")
        rows = count(int(np.count_nonzero(targets >= len(known))), "such row")
        Notice("unknown_labels", f"The model never saw {theirs}, so it is wrong on {rows}.").warn()
    return Classification(
        targets=targets,
        weights=weights,
        labels=tuple(places),
        positive=models.positive_of(model, pos_label),
        has_probabilities=models.gives_probabilities(model),
    )
