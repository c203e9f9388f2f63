"""Writing an ONNX graph as a series of calls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum.export._models import import_extra

# The first versions with TreeEnsemble, which takes float64 throughout.
OPSETS = {"": 21, "ai.onnx.ml": 5}
IR_VERSION = 10


class Graph:
    """Operators and constants, in the order they are needed. A value is known by its name."""

    def __init__(self, name: str) -> None:
        self.onnx, self.name = import_extra("onnx"), name
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Apply an operator, and return its result. An input that isn't a name is a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{self.name}_{operator}_{len(self._nodes)}"
        self._nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def tensor(self, array: NDArray[Any], name: str | None = None) -> Any:
        """An array as the value of an attribute."""
        return self.onnx.numpy_helper.from_array(array, name)

    def whole_numbers(self, value: str) -> str:
        """A value as indices."""
        return self.add("Cast", value, to=self.onnx.TensorProto.INT64)

    def declare(self, name: str, dtype: Any, *shape: int) -> Any:
        """An input or an output, whose first axis has any number of rows."""
        element = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, element, ["rows", *shape])

    def finish(self, inputs: list[Any], outputs: list[Any]) -> Any:
        """The GraphProto."""
        return self.onnx.helper.make_graph(self._nodes, self.name, inputs, outputs, self._constants)

    def _constant(self, value: Any) -> str:
        name = f"{self.name}_constant_{len(self._constants)}"
        self._constants.append(self.tensor(np.asarray(value), name))
        return name
