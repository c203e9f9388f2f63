"""What an imputer knows of each column besides its forest: a typical value, and its form."""

from dataclasses import replace

import numpy as np

from dendrum._arrays import Floats
from dendrum.model.kinds.imputer.filling import FittedImputer
from dendrum.model.kinds.imputer.writing import Form, find_zone, held_type
from dendrum.schema.array_source import Source
from dendrum.schema.calendar import DAY, wall_clock
from dendrum.schema.columns import Column
from dendrum.schema.naming import listing
from dendrum.schema.schema import Schema

# A day, an hour, a minute and a second.
_TIME_STEPS = (DAY, 3600.0, 60.0, 1.0)


def start_record(
    schema: Schema, source: Source, matrix: Floats, n_donors: int, seed: int
) -> FittedImputer:
    """The record of a table and its matrix, as yet without forests."""
    # A gap is to be filled, even in a column that has a level such as "None".
    schema = replace(schema, columns=tuple(replace(one, gap_code=None) for one in schema.columns))
    known = [values[~np.isnan(values)] for values in matrix.T]
    _refuse_empty_columns(schema, known)
    return FittedImputer(
        schema,
        forests=[None] * len(known),
        order=np.argsort([-len(values) for values in known], kind="stable").astype(np.int32),
        typical=np.array(list(map(_typical, schema.columns, known))),
        forms=[_find_form(one, source, at, known[at]) for at, one in enumerate(schema.columns)],
        errors=np.full(len(known), np.nan),
        n_donors=n_donors,
        seed=seed,
        n_rounds=0,
    )


def _refuse_empty_columns(schema: Schema, known: list[Floats]) -> None:
    names = [name for name, one in zip(schema.display_names, known, strict=True) if not len(one)]
    if names:
        raise ValueError(
            f"X has no known value in {listing(map(repr, names))}, so there is nothing to fill its "
            "gaps from. Leave out such a column."
        )


def _typical(column: Column, known: Floats) -> float:
    if column.kind == "categorical":
        return float(np.bincount(known.astype(np.int64)).argmax())
    return float(np.quantile(known, 0.5, method="lower"))


def _find_form(column: Column, source: Source, position: int, known: Floats) -> Form:
    """The coarsest form that all the known values have."""
    values = np.unique(known)
    if column.kind == "datetime" or column.cell_format.time == "seconds":
        zone = find_zone(source, position) if column.kind == "datetime" else None
        if zone and not (wall_clock(values, zone) % DAY).any():
            return Form(float(DAY), float(values[0] % DAY), "local date")
        step = next((step for step in _TIME_STEPS if not (values % step).any()), 0.0)
        return Form(float(step))
    if column.kind != "numeric" or (values % 1).any():
        return Form()
    held = held_type(source.vector(position))
    if len(values) == 2:
        # Two values, such as -1 and 1, are a yes and a no, with nothing between them.
        return Form(float(values[1] - values[0]), float(values[0]), held)
    return Form(1.0, 0.0, held)
