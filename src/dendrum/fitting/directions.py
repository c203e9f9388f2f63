"""``monotonic_cst``: the columns with which a prediction may only rise, or only fall."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dendrum._parameters import ParameterError
from dendrum.schema.naming import listing
from dendrum.schema.schema import Schema


def read_directions(value: Any, schema: Schema) -> list[int]:
    """``monotonic_cst`` as -1, 0 or 1 for each of the user's columns."""
    n_features, given = len(schema.columns), value
    if isinstance(value, Mapping):
        if schema.names is None:
            raise ParameterError("monotonic_cst", "an array-like if X has no column names", value)
        named = {str(name): sign for name, sign in value.items()}
        if unknown := sorted(named.keys() - schema.display_names):
            expected = f"keyed by column names, and X has no column {listing(map(repr, unknown))}"
            raise ParameterError("monotonic_cst", expected, value)
        given = [named.get(name, 0) for name in schema.display_names]
    signs = np.asarray(given, dtype=object)
    if signs.shape != (n_features,) or any(sign not in (-1, 0, 1) for sign in signs):
        expected = (
            f"None or an array-like of -1, 0 or 1 for each of the {n_features} features, or a dict "
            "of those by column name"
        )
        raise ParameterError("monotonic_cst", expected, value)
    return list(map(int, signs))


def check_directions(
    value: Any, schema: Schema, n_classes: tuple[int, ...]
) -> tuple[int, ...] | None:
    """`read_directions`, checked, and for all the trees' features. None if nothing is bound."""
    if value is None:
        return None
    signs = read_directions(value, schema)
    if len(n_classes) > 1 or n_classes[0] > 2:
        task = "multiple outputs" if len(n_classes) > 1 else "multiclass classification"
        raise ValueError(
            f"Monotonicity constraints are not supported with {task}. Set monotonic_cst=None."
        )
    for feature in np.flatnonzero(signs):
        if schema.n_levels[feature]:
            raise ValueError(
                "Categorical features cannot have monotonic constraints unless they are ordered, "
                f"but monotonic_cst constrains {schema.display_names[feature]!r}."
            )
    signs += [0] * len(schema.calendar)
    return tuple(signs) if any(signs) and n_classes[0] != 1 else None
