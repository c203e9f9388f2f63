"""The models on offer, and how each is set up when nothing else is asked for."""

from dataclasses import dataclass, field
from typing import Any

import dendrum

TITLES = {
    "perceptron": "Perceptron",
    "adaline": "Adaline",
    "tree": "Decision tree",
    "extra-trees": "Extra trees",
    "forest": "Random forest",
    "auto": "AutoForest",
}
FORESTS = ("forest", "extra-trees")
# The models that test themselves on their out-of-bag rows, and give intervals and sets.
OUT_OF_BAG = (*FORESTS, "auto")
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
}


@dataclass(frozen=True)
class Recipe:
    """A kind of model and the user's wishes for it. It takes the ``parameters`` that apply."""

    name: str = "forest"
    parameters: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    n_jobs: int = -1
    n_folds: int = 5
    tune: bool = False
    verbose: bool = False
    # The Dask client whose workers grow a forest's trees, if any.
    client: Any = None
    # The name of the score to show and to tune for. By default it is accuracy or R².
    metric: str | None = None

    def build(self, classify: bool) -> Any:
        """An unfitted model that takes the table as it is."""
        given = {k: value for k, value in self.parameters.items() if k in PARAMETERS[self.name]}
        given["random_state"] = self.seed
        if self.name in LINEAR:
            return self._build_linear(classify, given)
        for name in ("class_weight", *_OF_DECISIONS):
            if name in given and not classify:
                flag = name.replace("_", "-")
                raise ValueError(f"--{flag} needs classes, and this task is regression.")
        if self.name in FORESTS:
            given |= {"bootstrap": True, "n_jobs": self.n_jobs}
        elif self.name == "auto":
            # It is always calibrated, so --calibrate asks for nothing more.
            given.pop("calibrate", None)
            given["n_jobs"] = self.n_jobs
        task = "Classifier" if classify else "Regressor"
        return getattr(dendrum, _STEMS[self.name] + task)(**given)

    def _build_linear(self, classify: bool, given: dict[str, Any]) -> Any:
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
