"""What forests and bagging share: the seed, the draw, progress, and the digest of the data."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from dendrum._arrays import Floats, Ints, Longs
from dendrum._parameters import ParameterError, check_choice, check_flag, check_integer, is_integer
from dendrum.encoding.notices import warn
from dendrum.engine.sampling import Sampling, plan_sampling

Digest = dict[str, int]

# A larger table is digested by evenly spaced rows and columns, which keeps the cost low.
_DIGEST_CELLS, _BLOCK_CELLS = 2**20, 2**15
_FEW_ROWS = 5


def draw_seed(random_state: Any) -> int:
    """The seed of a fit. None draws it from NumPy's global state, as scikit-learn does."""
    if is_integer(random_state) and 0 <= random_state < 2**63:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))
    expected = "None, an int in the range [0, 2**63), a RandomState or a Generator"
    raise ParameterError("random_state", expected, random_state)


def plan_draw(
    ensemble: Any,
    targets: NDArray[Any],
    weights: Floats | None,
    groups: Ints | None,
    *,
    by_weight: bool = False,
) -> Sampling:
    """Check the parameters that every ensemble has, and plan its draw.

    ``weights`` only drop the rows where they are zero, unless rows are drawn ``by_weight``.
    """
    check_choice("voting", getattr(ensemble, "voting", "soft"), ("soft", "hard"))
    check_flag("warm_start", ensemble.warm_start)
    if not isinstance(ensemble.verbose, np.bool_):
        check_integer("verbose", ensemble.verbose, 0)
    if not (callable(ensemble.oob_score) or isinstance(ensemble.oob_score, bool | np.bool_)):
        raise ParameterError("oob_score", "True, False or a function", ensemble.oob_score)
    scheme = getattr(ensemble, "sampling", "uniform")
    sampling = plan_sampling(
        len(targets),
        replace=check_flag("bootstrap", ensemble.bootstrap),
        max_samples=ensemble.max_samples,
        kept=None if weights is None else weights > 0,
        groups=groups,
        labels=targets,
        scheme=scheme,
        chances=weights if by_weight else None,
    )
    if ensemble.oob_score:
        require_rows_left_out(sampling, "oob_score")
    if scheme == "balanced" and sampling.draws[0] < _FEW_ROWS < sampling.sizes.max():
        warn(
            f"sampling='balanced' draws only {sampling.draws[0]} from each class, which is little "
            "to learn from. Raise max_samples, or use sampling='stratified' with class weights."
        )
    return sampling


def require_rows_left_out(sampling: Sampling, purpose: str) -> None:
    """Refuse a draw that gives every member all the rows."""
    if not sampling.leaves_rows_out:
        raise ValueError(
            "Out of bag estimation only available if bootstrap=True or max_samples leaves some "
            f"rows out, so {purpose} has no rows to work with."
        )


def drawn_rows(sampling: Sampling, seed: int, index: int) -> Longs:
    """One entry of ``estimators_samples_``: a member's rows in order, with their repeats."""
    return np.repeat(np.arange(sampling.n_rows), sampling.counts(seed, index))


@contextmanager
def progress_bar(
    verbose: int, total: int | None, label: str = "Growing trees"
) -> Iterator[Callable[[int], None] | None]:
    """Yield a function that advances a bar on standard error, or None unless ``verbose``."""
    if not verbose:
        yield None
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda finished: bar.advance(task, finished)


def digest_training(
    matrix: Any, targets: NDArray[Any], weights: Floats | None, groups: Ints | None
) -> Digest:
    """A checksum for each argument of ``fit``, whatever its number type and layout."""
    n_rows, n_features = matrix.shape
    step, table = -(-n_rows * n_features // _DIGEST_CELLS), n_rows
    for part in [matrix] if step == 1 else [matrix[::step], matrix[:, ::step]]:
        table = _checksum(part.toarray() if issparse(part) else part, start=table)
    return {
        "X": table,
        "y": _checksum(targets),
        "sample_weight": 0 if weights is None or (weights == 1).all() else _checksum(weights),
        "groups": 0 if groups is None else _checksum(groups),
    }


def _checksum(values: NDArray[Any], start: int = 0) -> int:
    for block in np.array_split(values, 1 + values.size // _BLOCK_CELLS):
        # Adding zero makes -0.0 and 0.0 the same bits. NaN has many forms too.
        numbers = np.add(block, 0.0, dtype=np.float64, order="C").ravel()
        numbers[np.isnan(numbers)] = np.nan
        start = zlib.crc32(numbers.data, start)
    return start


def check_same_training(fitted: Digest, given: Digest) -> None:
    """Refuse data other than the fit's, naming the arguments that differ."""
    if changed := [name for name in fitted if fitted[name] != given[name]]:
        raise ValueError(
            f"The model was fitted with different {' and '.join(changed)}. Out-of-bag results "
            "need the same training rows in the same order, with the same weights and groups."
        )
