"""The best linear summary of the effects (Semenova and Chernozhukov, 2021)."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from dendrum._arrays import Floats, Longs
from dendrum.estimators.causal.inference import AverageEffect
from dendrum.model.kinds.causal.findings import Mean, RowScores
from dendrum.oob.blas import one_blas_thread
from dendrum.schema.libraries import is_pandas_frame
from dendrum.schema.matrices import by_rows, dense
from dendrum.schema.schema import Schema, learn_schema

if TYPE_CHECKING:
    import pandas as pd

_ROWS_PER_TERM, _MOST_TERMS = 3, 1000
_DEPENDENT = 1e-7
_YEAR = 365.25 * 24 * 3600


def project(rows: RowScores, X: Any, coverage: float) -> "pd.DataFrame":
    """Regress the doubly robust scores on the columns of ``X``, with robust standard errors."""
    import pandas as pd

    schema, matrix = learn_schema(X, "from_dtype")
    if matrix.shape[0] != len(rows.effects):
        raise ValueError(
            f"X must have the {len(rows.effects):,} training rows in their order, with any of "
            f"their columns, but it has {matrix.shape[0]:,} rows."
        )
    _check_order(rows.labels, hash_labels(X))
    n_units = len(np.unique(rows.units))
    most = min(len(rows.rows) // _ROWS_PER_TERM, _MOST_TERMS)
    terms = [("intercept", np.ones(len(rows.rows)))]
    for term in _terms(schema, by_rows(matrix)[rows.rows]):
        terms.append(term)
        if len(terms) > most:
            raise ValueError(f"X needs over {most} coefficients. Pass fewer columns or levels.")
    names, columns = zip(*terms, strict=True)
    with one_blas_thread():
        estimates, errors = _regress(np.column_stack(columns), rows)
    degrees = min(n_units - 1, len(rows.rows) - len(names))
    table = [
        AverageEffect.of(
            Mean(estimate, error * (n_units / (n_units - 1)) ** 0.5, degrees), coverage
        )
        for estimate, error in zip(estimates, errors, strict=True)
    ]
    return pd.DataFrame(table, index=pd.Index(names, name="term"))


def hash_labels(X: Any) -> Longs | None:
    """A number for each label of a pandas table's index. The labels themselves may be private."""
    if not is_pandas_frame(X):
        return None
    from pandas.util import hash_pandas_object

    return hash_pandas_object(X.index).to_numpy().view(np.int64)


def _check_order(trained: Longs | None, given: Longs | None) -> None:
    if trained is None or given is None or np.array_equal(trained, given):
        return
    if np.array_equal(np.sort(trained), np.sort(given)):
        raise ValueError(
            "The index of X has the training rows' labels in another order. Put the rows in the "
            "order of the fit with .loc. If they are in it already, give X the index of the fit."
        )


def _terms(schema: Schema, matrix: Any) -> Iterator[tuple[str, Floats]]:
    """A number as it is, each level but the commonest, and a mark for a column's gaps."""
    for at, (name, column) in enumerate(zip(schema.display_names, schema.columns, strict=True)):
        cells = dense(matrix[:, [at]])[:, 0]
        gaps = np.isnan(cells)
        if gaps.all():
            continue
        if column.levels:
            counts = np.bincount(cells[~gaps].astype(np.int64))
            for code in np.flatnonzero(counts):
                if code != counts.argmax():
                    yield f"{name} = {column.levels[code]}", (cells == code).astype(np.float64)
        else:
            filled, is_date = np.where(gaps, cells[~gaps].mean(), cells), column.kind == "datetime"
            yield (f"{name} in years", filled / _YEAR) if is_date else (name, filled)
        if gaps.any():
            yield f"{name} is missing", gaps.astype(np.float64)


def _regress(design: Floats, rows: RowScores) -> tuple[Floats, Floats]:
    """Weighted least squares with HC3 errors. A term that earlier ones add up to gets NaN."""
    roots = np.sqrt(rows.weights)
    centres = np.average(design, axis=0, weights=rows.weights) * (np.ptp(design, axis=0) > 0)
    centred = (design - centres) * roots[:, None]
    sizes = np.linalg.norm(centred, axis=0)
    kept = _independent(centred / np.where(sizes > 0, sizes, 1))
    basis, triangle = linalg.qr(centred[:, kept], mode="economic")
    solver = linalg.solve_triangular(triangle, basis.T)
    solver[0] -= centres[kept] @ solver
    scores = roots * rows.scores
    leverages = np.minimum(np.square(basis).sum(axis=1), 1 - _DEPENDENT)
    residuals = (scores - basis @ (basis.T @ scores)) / (1 - leverages)
    shifts = csr_array((residuals, (rows.units, np.arange(len(scores))))) @ solver.T
    estimates, errors = np.full((2, design.shape[1]), np.nan)
    estimates[kept], errors[kept] = solver @ scores, np.linalg.norm(shifts, axis=0)
    # A level with one row is fitted exactly, which says nothing of its error.
    alone = leverages == 1 - _DEPENDENT
    is_moved = np.abs(solver[:, alone]).sum(axis=1) > _DEPENDENT * np.abs(solver).sum(axis=1)
    errors[np.array(kept)[is_moved]] = np.nan
    return estimates, errors


def _independent(columns: Floats) -> list[int]:
    """The columns, of length 1, that are no sum of those before them."""
    rests, kept = linalg.qr(columns, mode="r")[0][: columns.shape[1]], []
    for at in range(columns.shape[1]):
        if (length := np.linalg.norm(rests[:, at])) > _DEPENDENT:
            axis = rests[:, at] / length
            rests = rests - np.outer(axis, axis @ rests)
            kept.append(at)
    return kept
