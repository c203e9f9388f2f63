"""One model in a file: the name of its class, its parameters and, if it is fitted, its state."""

from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Any

from dendrum.model.holder import RecordHolder, has_record, install, record_of
from dendrum.model.predictor import Predictor
from dendrum.model.stored.fields import Fields, NewerFileError, State
from dendrum.model.stored.migrations import upgrade
from dendrum.model.stored.registry import find_class, find_record_class, kind_of

if TYPE_CHECKING:
    from dendrum._fitted import Estimator

# Makes what will hold a record, from the name of a class and its parameters.
MakeHolder = Callable[[str, dict[str, Any]], RecordHolder[Any]]


def describe_model(model: "Estimator[Any]") -> State:
    """An estimator as a file has it."""
    state = record_of(model).describe() if has_record(model) else None
    parameters = model.get_params(deep=False)
    return {"class": type(model).__name__, "parameters": parameters, "state": state}


def restore_model(description: Any, version: int, make: MakeHolder) -> Any:
    """The model that a format's ``version`` described. Those inside it are restored already."""
    fields = Fields(description)
    name, parameters = fields.get("class", str), fields.get("parameters", dict)
    kind, model = kind_of(name), make(name, parameters)
    if not fields.has("state"):
        return model
    state = upgrade(kind, fields.get("state", dict), parameters, version)
    return install(model, find_record_class(kind).restore(Fields(state)))


def make_estimator(name: str, parameters: dict[str, Any]) -> Any:
    """The unfitted estimator that was saved."""
    estimator = find_class(name)
    if unknown := parameters.keys() - signature(estimator).parameters.keys():
        raise NewerFileError(f"its {name} has the unknown parameter {unknown.pop()!r}")
    return estimator(**parameters)


def make_predictor(name: str, parameters: dict[str, Any]) -> Predictor:
    """What stands in for it where it only predicts, and so has no use for its parameters."""
    return Predictor(name)
