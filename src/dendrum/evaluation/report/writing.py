"""`write_report`: the command line's report, for a model that was fitted in Python."""

import os
import re
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dendrum._files import atomic_write
from dendrum._fitted import install, record_of
from dendrum._parameters import is_integer
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.auto.held_out import replay_auto
from dendrum.estimators.linear.adaline import Adaline
from dendrum.estimators.linear.base import LinearClassifier
from dendrum.estimators.linear.encoded import Coding, EncodedLinear
from dendrum.estimators.linear.perceptron import Perceptron
from dendrum.estimators.out_of_bag import replay
from dendrum.estimators.trees.decision_tree import DecisionTree
from dendrum.estimators.trees.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from dendrum.estimators.trees.quantile_forest import QuantileForestRegressor
from dendrum.estimators.trees.random_forest import RandomForestClassifier, RandomForestRegressor
from dendrum.evaluation.cautions import Caution, find_cautions
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.fitting import FoldStudy, OutOfBagStudy, Study
from dendrum.evaluation.folds import deal_folds, empty_outcome, run_folds
from dendrum.evaluation.recipe import FORESTS, PARAMETERS, Recipe
from dendrum.evaluation.report.page import render_report
from dendrum.inspection._cells import decode
from dendrum.schema.schema import Column, Matrix, Schema, learn_schema
from dendrum.schema.targets import check_weights, encode_groups, encode_labels, encode_values
from dendrum.tables.target import Target
from dendrum.tables.training import TrainingTable

# The command line's name for each kind of model that can have a report.
_NAMES: dict[Any, str] = {
    RandomForestClassifier | RandomForestRegressor: "forest",
    ExtraTreesClassifier | ExtraTreesRegressor: "extra-trees",
    AutoForest: "auto",
    DecisionTree: "tree",
    Perceptron: "perceptron",
    Adaline: "adaline",
}
_MOST_SPARSE_CELLS = 50_000_000
# What the cautions should say in the place of the command line's flags.
_FLAGS = {
    " with --drop": "",
    "--groups": "groups=",
    "--trees": "trees",
    "pass --time": "use the command line's --time",
}


def write_report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> None:
    """Write the HTML page of ``dendrum fit --report`` for a fitted model.

    No score on it comes from rows that the model has learnt. A forest is tested on its out-of-bag
    rows. A model that has none is copied and tested by 5-fold cross-validation.

    Parameters
    ----------
    model : tree, forest, AutoForest, OOBSearch, Perceptron or Adaline
        Fitted, with one output. It isn't changed.
    X, y, sample_weight, groups
        What the model was fitted with.
    path : str or path
        The file to write, such as "report.html".

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sklearn.datasets import load_iris
    >>> from dendrum import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = RandomForestClassifier(30).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(forest, X, y, path := pathlib.Path(folder, "iris.html"))
    ...     "Which columns matter?" in path.read_text(encoding="utf-8")
    True
    """
    check_is_fitted(model)
    tuned, model = getattr(model, "best_params_", {}), getattr(model, "best_estimator_", model)
    recipe = _read_recipe(model)
    # Opened first, so that a wrong path fails before the work is done.
    with atomic_write(Path(path)) as file:
        dataset, encoded = _read_dataset(model, X, y, sample_weight, groups)
        if record := _with_draws(model, recipe, X, y, sample_weight, groups):
            # These very trees are tested, so the rows must keep the codes that they know.
            dataset.encoded = encoded
            study = _test_out_of_bag(install(copy(model), record), dataset, recipe, tuned)
        else:
            study = _test_by_folds(model, dataset, recipe, tuned)
        page = render_report(study, _cautions(study), in_python=True)
        file.write(page.encode(errors="replace"))


@dataclass(frozen=True)
class _CopyRecipe(Recipe):
    """The recipe whose models are unfitted copies of the user's."""

    model: Any = None

    def build(self, classify: bool) -> Any:
        """An unfitted copy, for a data frame whose categories all have that type."""
        if isinstance(self.model, LinearClassifier):
            return _Unscaled(self.model)
        neutral = {"categorical_features": "from_dtype", "verbose": 0}
        own = self.model.get_params(deep=False)
        return clone(self.model).set_params(**{k: v for k, v in neutral.items() if k in own})


class _Unscaled(EncodedLinear):
    """A linear model in the form that a study takes, which leaves the user's numbers alone."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a copy of the model."""
        schema, matrix = learn_schema(X)
        self.estimator_ = clone(self.estimator).fit(matrix, y, sample_weight)
        zeros = np.zeros(matrix.shape[1])
        return install(self, Coding(schema, zeros, zeros, zeros + 1))


def _read_recipe(model: Any) -> Recipe:
    learner = model.estimator if isinstance(model, EncodedLinear) else model
    name = next((name for kind, name in _NAMES.items() if isinstance(learner, kind)), None)
    if name is None:
        advice = " Pass its last step, and X as that step sees it." * isinstance(model, Pipeline)
        raise TypeError(
            "write_report takes Dendrum's trees, forests and linear models, not "
            f"{type(model).__module__.partition('.')[0]}'s {type(model).__name__}.{advice}"
        )
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("write_report needs a model with one output.")
    given, defaults = learner.get_params(), type(learner)().get_params()
    changed = {key: given[key] for key in PARAMETERS[name] if given.get(key) != defaults.get(key)}
    seed = int(learner.random_state) if is_integer(learner.random_state) else 0
    return _CopyRecipe(name, changed, seed, model=model)


def _read_dataset(
    model: Any, X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[Dataset, tuple[Schema, Matrix]]:
    """The rows as the command line would hold them, and as the model encodes them."""
    schema = record_of(model).schema
    matrix = schema.encode(X)
    n_rows, n_features = matrix.shape
    if issparse(matrix):
        if n_rows * n_features > _MOST_SPARSE_CELLS:
            raise ValueError(
                f"The report makes a sparse X dense, so it may have {_MOST_SPARSE_CELLS:,} cells "
                f"at most, not {n_rows * n_features:,}."
            )
        matrix = matrix.toarray()
    classify = is_classifier(model)
    targets = encode_labels(y, n_rows) if classify else None
    values = targets[0][0][targets[1][:, 0]] if targets else encode_values(y, n_rows)[:, 0]

    cells: dict[str, Any] = {}
    for name, column, codes in zip(schema.display_names, schema.columns, matrix.T, strict=True):
        _add(cells, name, _typed(codes, column))
    kinds = {name: column.kind for name, column in zip(cells, schema.columns, strict=True)}
    columns = zip(cells, schema.columns, strict=True)
    named = Schema(tuple(replace(column, name=name) for name, column in columns))
    target_name = _add(cells, _name_of(y, "y"), values)
    weights, codes = check_weights(sample_weight, n_rows), encode_groups(groups, n_rows)
    weights_name = _add(cells, _name_of(sample_weight, "sample_weight"), weights)
    groups_name = _add(cells, _name_of(groups, "groups"), codes)

    frame, task = pd.DataFrame(cells), "classification" if classify else "regression"
    target = Target(target_name or "y", frame[target_name], task, "as the model was fitted")
    lines = np.asarray(X.index.to_flat_index() if isinstance(X, pd.DataFrame) else range(n_rows))
    table = TrainingTable(frame, lines, "row", [], {}, {}, kinds, target=target)
    n_weightless = 0 if weights is None else int(np.sum(weights == 0))
    dropped = {"weight zero": n_weightless} if n_weightless else {}
    dataset = Dataset(Path("Fitted in Python"), table, target, dropped, weights_name, groups_name)
    if np.ptp(dataset.targets) == 0:
        raise ValueError("y has only one value, so there is nothing to report.")
    return dataset, (named, matrix)


def _typed(cells: Any, column: Column) -> Any:
    if column.kind != "categorical":
        return decode(cells, column)
    codes = np.nan_to_num(cells, nan=-1).astype(np.int64)
    return pd.Categorical.from_codes(codes, column.levels, column.ordered)


def _name_of(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return default if name in (None, "") else str(name)


def _add(cells: dict[str, Any], name: str, values: Any) -> str | None:
    """Add a column, if there is one, under a name that is still free."""
    if values is None:
        return None
    while name in cells:
        name += "'"
    cells[name] = values
    return name


def _with_draws(model: Any, recipe: Recipe, X: Any, *labels: Any) -> Any:
    """The model's record, able to tell each tree's out-of-bag rows. None if there are none."""
    if recipe.name == "auto":
        return replay_auto(model, X, *labels)[0]
    if recipe.name in FORESTS and (model.bootstrap or model.max_samples is not None):
        return replace(record_of(model), draw=replay(model, "write_report", X, *labels).oob.draw)
    return None


def _test_out_of_bag(model: Any, dataset: Dataset, recipe: Recipe, tuned: dict[str, Any]) -> Study:
    held_out = empty_outcome(dataset, recipe).decided_by(model)
    study = OutOfBagStudy(dataset, recipe, model, held_out, tuned)
    counted = np.flatnonzero(study.held_out.weights)
    # A row that every tree drew gets NaN.
    with np.errstate(invalid="ignore"):
        study.held_out.values[counted] = study.tester(counted)(dataset.encoded[1][counted])
    if not len(study.scored):
        raise ValueError("Every tree drew every row, so none is left to test on. Fit more trees.")
    return study


def _test_by_folds(model: Any, dataset: Dataset, recipe: Recipe, tuned: dict[str, Any]) -> Study:
    folds, held_out, models = deal_folds(dataset, recipe), empty_outcome(dataset, recipe), []
    for fold in run_folds(dataset, recipe.build(dataset.classify), folds):
        fold.enter(held_out)
        models.append(fold.model)
    held_out.values[held_out.weights == 0] = np.nan
    model = models[0] if isinstance(model, LinearClassifier) else model
    return FoldStudy(dataset, recipe, model, held_out, tuned, folds, models)


def _cautions(study: Study) -> list[Caution]:
    # Rows of weight zero keep their places here, since the trees' draws count them.
    all_tested = len(study.scored) == np.count_nonzero(study.held_out.weights)
    found = [
        caution._replace(text=re.sub("|".join(_FLAGS), lambda flag: _FLAGS[flag[0]], caution.text))
        for caution in find_cautions(study)
        if not (all_tested and caution.title == "Untested rows")
    ]
    if isinstance(study.model, QuantileForestRegressor):
        text = "These results are about the forest's mean, not the median that it predicts."
        found.append(Caution("Mean, not median", text))
    return found
