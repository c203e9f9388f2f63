"""The models on offer, and how each is set up when nothing else is asked for."""

from argparse import Namespace
from dataclasses import dataclass, field, replace
from typing import Any

import dendrum
from dendrum.cli.wording import flag
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.models import Model
from dendrum.evaluation.tasks.base import Predictions
from dendrum.evaluation.validation import Plan
from dendrum.schema.notices import Option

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
_OF_FLAG = {"event": "survival"}
# The models that are tested on their out-of-bag rows.
OUT_OF_BAG = (*FORESTS, "auto", *_OF_FLAG.values())
LINEAR = ("perceptron", "adaline")

_STEMS = {
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "tree": "DecisionTree",
    "auto": "AutoForest",
}
_OF_TREES = ("criterion", "max_depth", "min_samples_leaf", "max_features", "class_weight")
_OF_DECISIONS = ("calibrate", "threshold")
PARAMETERS = {
    **dict.fromkeys(FORESTS, ("n_estimators", "max_samples", *_OF_TREES, *_OF_DECISIONS)),
    **dict.fromkeys(LINEAR, ("eta", "epochs")),
    "tree": _OF_TREES,
    "auto": ("effort", *_OF_DECISIONS),
    "survival": ("n_estimators", "max_depth", "min_samples_leaf", "max_features", "max_samples"),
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

    def prepare(self, data: Dataset) -> tuple[Model, Dataset]:
        """An unfitted model, and the data with the score that it is to be judged by."""
        model, truth = self.build(data.truth), data.truth
        if self.name in LINEAR:
            truth = truth.without_probabilities()
        return model, replace(data, truth=truth.going_by(self.metric))

    def build(self, truth: Predictions) -> Model:
        """An unfitted model that takes the table as it is."""
        classify = truth.task == "classification"
        given = {k: value for k, value in self.parameters.items() if k in PARAMETERS[self.name]}
        given["random_state"] = self.plan.seed
        if self.name == "survival":
            return dendrum.RandomSurvivalForest(**given, n_jobs=self.n_jobs)
        if self.name in LINEAR:
            return self._build_linear(classify, given)
        for name in ("class_weight", *_OF_DECISIONS):
            if name in given and not classify:
                raise ValueError(
                    f"--{_flag_name(name)} needs classes, and this task is regression."
                )
        if self.name in FORESTS:
            given |= {"bootstrap": True, "n_jobs": self.n_jobs}
        elif self.name == "auto":
            # It is always calibrated, so --calibrate asks for nothing more.
            given.pop("calibrate", None)
            given["n_jobs"] = self.n_jobs
        task = "Classifier" if classify else "Regressor"
        return getattr(dendrum, _STEMS[self.name] + task)(**given)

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
