"""The models on offer, and how each is set up when nothing else is asked for."""

from argparse import Namespace
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import dendrum
from dendrum.cli.dataset import DataFile
from dendrum.cli.wording import flag
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.models import Model
from dendrum.evaluation.tasks.classification import Classification
from dendrum.evaluation.validation import Plan
from dendrum.oob.positive import ask_for_positive
from dendrum.schema.notices import Option
from dendrum.tables.options import quote

TITLES = {
    "perceptron": "Perceptron",
    "adaline": "Adaline",
    "tree": "Decision tree",
    "extra-trees": "Extra trees",
    "forest": "Random forest",
    "auto": "AutoForest",
}
FORESTS = ("forest", "extra-trees")
# The models that a flag asks for, by naming a column that makes the task another.
_OF_FLAG = {"event": "survival", "treatment": "causal"}
# The models that are tested on their out-of-bag rows.
OUT_OF_BAG = (*FORESTS, "auto", *_OF_FLAG.values())
LINEAR = ("perceptron", "adaline")

_STEMS = {
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "tree": "DecisionTree",
    "auto": "AutoForest",
}
_DIRECTIONS = {"rising": 1, "falling": -1}
_OF_TREES = (
    *("criterion", "max_depth", "min_samples_leaf", "max_features", "class_weight"),
    *("calendar", *_DIRECTIONS),
)
_OF_ANY_FOREST = ("n_estimators", "max_depth", "min_samples_leaf", "max_features", "calendar")
_OF_DECISIONS = ("calibrate", "threshold")
PARAMETERS = {
    **dict.fromkeys(FORESTS, ("n_estimators", "max_samples", *_OF_TREES, *_OF_DECISIONS)),
    **dict.fromkeys(LINEAR, ("eta", "epochs")),
    "tree": _OF_TREES,
    "auto": ("effort", "calendar", *_OF_DECISIONS, *_DIRECTIONS),
    "survival": (*_OF_ANY_FOREST, "max_samples", "censored"),
    "causal": (*_OF_ANY_FOREST, "treated"),
}


@dataclass(frozen=True)
class Recipe:
    """A kind of model and the user's wishes for it. It takes the ``parameters`` that apply."""

    name: str = "forest"
    parameters: dict[str, Any] = field(default_factory=dict)
    plan: Plan = field(default_factory=Plan)
    n_jobs: int = -1
    tune: bool = False
    metric: str | None = None

    @property
    def task_flag(self) -> str | None:
        """The flag that chose this model by setting its task, if one did."""
        return next((name for name, model in _OF_FLAG.items() if model == self.name), None)

    def idle_flags(self) -> list[str]:
        """The flags that were given, and that this model has no use for."""
        return [_flag_name(name) for name in self.parameters if name not in PARAMETERS[self.name]]

    def prepare(self, file: DataFile) -> tuple[Model, Dataset]:
        """An unfitted model, and the data with the score that it is to be judged by."""
        model, truth = self.build(file), file.data.truth
        if self.name in LINEAR:
            truth = truth.without_probabilities()
        return model, replace(file.data, truth=truth.going_by(self.metric))

    def build(self, file: DataFile) -> Model:
        """An unfitted model that takes the table as it is."""
        classify = file.data.truth.task == "classification"
        given = {k: value for k, value in self.parameters.items() if k in PARAMETERS[self.name]}
        given["random_state"] = self.plan.seed
        if self.name == "survival":
            return dendrum.RandomSurvivalForest(**given, n_jobs=self.n_jobs)
        if self.name == "causal":
            return dendrum.CausalForest(**given, n_jobs=self.n_jobs)
        if self.name in LINEAR:
            return self._build_linear(classify, given)
        for name in ("class_weight", *_OF_DECISIONS):
            if name in given and not classify:
                raise ValueError(
                    f"--{_flag_name(name)} needs classes, and this task is regression."
                )
        if directions := {name: given.pop(name) for name in _DIRECTIONS if name in given}:
            given["monotonic_cst"] = self._constrain(file, directions)
        if self.name != "tree" and "positive" in (facts := file.data.truth.facts()):
            given["pos_label"] = facts["positive"]
        if self.name in FORESTS:
            given |= {"bootstrap": True, "n_jobs": self.n_jobs}
        elif self.name == "auto":
            # It is always calibrated, so --calibrate asks for nothing more.
            given.pop("calibrate", None)
            kinds = file.table.features
            given["text_features"] = [name for name in kinds if kinds[name] == "text"]
            given["n_jobs"] = self.n_jobs
        task = "Classifier" if classify else "Regressor"
        return getattr(dendrum, _STEMS[self.name] + task)(**given)

    def _constrain(self, file: DataFile, directions: dict[str, list[str]]) -> dict[str, int]:
        """``monotonic_cst``, from the columns that --rising and --falling name."""
        signs: dict[str, int] = {}
        for direction, keys in directions.items():
            for name in map(file.table.find, keys):
                if signs.setdefault(name, _DIRECTIONS[direction]) != _DIRECTIONS[direction]:
                    raise ValueError(f"{quote(name)} can't be both --rising and --falling.")
                if file.table.features.get(name) not in ("numeric", "datetime"):
                    raise ValueError(
                        f"--{direction} needs a column of numbers or dates that the model uses, "
                        f"and {quote(name)} is none."
                    )
        if isinstance(truth := file.data.truth, Classification):
            subject = f"--{next(iter(directions))}"
            if len(truth.labels) != 2:
                raise ValueError(
                    f"{subject} needs amounts or two classes, not {len(truth.labels)}."
                )
            if truth.positive is None:
                raise ask_for_positive(subject, np.array(truth.labels, object))
            if truth.positive == 0 and self.name == "tree":
                # A single tree has no pos_label, and constrains the second class.
                return {name: -sign for name, sign in signs.items()}
        return signs

    def _build_linear(self, classify: bool, given: dict[str, Any]) -> Model:
        from dendrum.estimators.linear.encoded import EncodedLinear

        if not classify:
            raise ValueError(
                f"--model {self.name} predicts classes, and this task is regression. Choose "
                "another model, or pass --task classification."
            )
        if self.name == "perceptron":
            # Real classes overlap and real files are sorted, which the plain rule can't bear.
            return EncodedLinear(dendrum.Perceptron(keep="average", shuffle=True, **given))
        solver = "gradient" if given.keys() & {"eta", "epochs"} else "exact"
        return EncodedLinear(dendrum.Adaline(solver=solver, **given))


def read_recipe(flags: Namespace) -> Recipe:
    """The model that the flags ask for."""
    names = dict.fromkeys(name for own in PARAMETERS.values() for name in own)
    given = {name: getattr(flags, _flag_name(name).replace("-", "_"), None) for name in names}
    by_task = [model for name, model in _OF_FLAG.items() if getattr(flags, name, None)]
    return Recipe(
        name=by_task[0] if by_task else getattr(flags, "model", Recipe.name),
        parameters={name: value for name, value in given.items() if value is not None},
        plan=Plan(flags.folds or Plan().n_folds, flags.seed, verbose=not flags.quiet),
        n_jobs=flags.jobs,
        tune=getattr(flags, "tune", False),
        metric=flags.metric,
    )


def _flag_name(parameter: str) -> str:
    return flag(Option(parameter)).removeprefix("--")
