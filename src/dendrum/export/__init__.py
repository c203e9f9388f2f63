"""Fitted models in other libraries' forms. What a form can't express exactly is refused."""

from dendrum.export._models import to_matrix
from dendrum.export._onnx import to_onnx
from dendrum.export._shap import to_shap
from dendrum.export._sklearn import to_sklearn
from dendrum.export._treelite import to_treelite

__all__ = ["to_matrix", "to_onnx", "to_shap", "to_sklearn", "to_treelite"]
