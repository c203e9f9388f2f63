"""Which rows each member of an ensemble learnt from.

The rows themselves aren't stored. They follow from the seed, the member's index and the plan of
the draw, and that plan follows from a few parameters and the training data.
"""

import zlib
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum.model.heavy_rows import count_individuals, find_heavy_rows
from dendrum.model.sampling.plan import Sampling
from dendrum.model.sampling.strata import plan_sampling
from dendrum.model.stored.fields import Fields, NewerFileError, PerRow, State
from dendrum.model.ties import Ties, find_copies, find_ties
from dendrum.model.trees.forest import Forest
from dendrum.schema.libraries import is_sparse
from dendrum.schema.targets import class_weights

Classes = list[NDArray[Any]]
# A checksum for each argument of ``fit``.
Digest = dict[str, int]

WEIGHTINGS = ("proportional", "resample", "multiply", "chances")
# A larger table is digested by evenly spaced rows and columns, which keeps the cost low.
_DIGEST_CELLS, _BLOCK_CELLS = 2**20, 2**15
_CHECKED_TREES = 5


class Labelled(Protocol):
    """All of the training data that a draw depends on."""

    @property
    def matrix(self) -> Any: ...  # noqa: D102
    @property
    def classes(self) -> Classes: ...  # noqa: D102
    @property
    def targets(self) -> NDArray[Any]: ...  # noqa: D102
    @property
    def weights(self) -> Floats | None: ...  # noqa: D102
    @property
    def groups(self) -> Ints | None: ...  # noqa: D102
    @property
    def n_classes(self) -> tuple[int, ...]: ...  # noqa: D102
    def digest(self) -> Digest: ...  # noqa: D102


class DrawRule(NamedTuple):
    """The parameters of a draw, as they were at the fit.

    `dendrum.fitting.draws.start_draw` settles ``ties`` and ``weighting``, which says how weights
    act:

    "proportional"
        They act on the draw, as `dendrum.model.sampling.plan` describes.
    "resample"
        Likewise, but no row is certain, and a stratified draw may lose a class. If every member
        gets all the rows, they multiply instead. Models of format 2 were fitted this way.
    "multiply"
        They multiply the counts of an even draw, as in every model of format 1.
    "chances"
        Each draw takes a row with a probability in proportion to its weight. This is for pasting
        an estimator that takes no weights, where no row may repeat.
    """

    replace: bool
    max_samples: float | None = None
    scheme: str = "uniform"
    class_weight: Any = None
    weighting: str = "proportional"
    ties: Ties = "apart"

    @property
    def balances_each_tree(self) -> bool:
        """Whether class weights are worked out anew for each tree's own rows."""
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    def n_individuals(self, weights: Floats | None) -> float | None:
        """The number of observations in a table of counts. None for any other table."""
        if weights is None or self.ties != "counts":
            return None
        return float(count_individuals(weights).sum())

    def row_weights(self, data: Labelled) -> Floats | None:
        """Each row's own weight times that of its class."""
        return data.weights if self.balances_each_tree else weigh_rows(data, self.class_weight)

    def plan(self, data: Labelled) -> Sampling:
        """Check the rule against the data, and plan the draw."""
        weights = self.row_weights(data)
        sampling = plan_sampling(
            len(data.targets),
            replace=self.replace,
            max_samples=self.max_samples,
            kept=None if weights is None else weights > 0,
            groups=self.groups(data),
            labels=data.targets,
            scheme=self.scheme,
            chances=weights if self.weighting == "chances" else None,
        )
        if not self.resamples(sampling):
            return sampling
        labels = data.targets if data.classes else None
        if self.weighting == "resample" or data.weights is None:
            sampling = sampling.weighted(weights, labels, self.balances_each_tree)
        elif self.ties == "counts":
            individuals = count_individuals(data.weights)
            per_weight = individuals.max() / data.weights.max()
            return sampling.counting(individuals, self._overall_weights(data) * per_weight)
        elif (certain := self._certain_rows(data, data.weights, sampling)).any():
            sampling = sampling.weighted_around(certain, self._overall_weights(data), labels)
        else:
            sampling = sampling.weighted(weights, labels, self.balances_each_tree)
        if self.weighting == "resample" or self.scheme == "uniform" or sampling.weights is None:
            return sampling
        return replace(sampling, kept_classes=data.targets[:, 0])

    def groups(self, data: Labelled) -> Ints | None:
        """The groups of rows that are drawn whole: the user's, or else copies."""
        if self.ties != "together":
            return data.groups
        ties = find_copies(data.matrix, None if data.weights is None else data.weights > 0)
        # Classes can't be balanced by groups that mix them.
        return find_ties(np.c_[ties, data.targets]) if self.scheme == "balanced" else ties

    def resamples(self, sampling: Sampling) -> bool:
        """Whether the draw takes care of the weights."""
        if self.weighting == "resample":
            return sampling.leaves_rows_out
        return self.weighting == "proportional"

    def _overall_weights(self, data: Labelled) -> Floats:
        """`row_weights`, with any balancing of classes done once for all members."""
        weights = weigh_rows(data, "balanced" if self.balances_each_tree else self.class_weight)
        return np.ones(len(data.targets)) if weights is None else weights

    def _certain_rows(self, data: Labelled, weights: Floats, sampling: Sampling) -> Bools:
        """The heavy rows with the rest of their groups, provided that this leaves some to draw."""
        kept = self._overall_weights(data) > 0
        cells = find_ties(data.matrix, kept) if self.ties == "cells" else None
        heavy = find_heavy_rows(weights * kept, data.targets[:, 0] if data.classes else None, cells)
        if sampling.units is not None and heavy.any():
            heavy = np.isin(sampling.units, sampling.units[heavy])
        return heavy & (kept & ~heavy).any()


@dataclass(frozen=True, eq=False)
class Draw:
    """How an ensemble drew its rows.

    Attributes
    ----------
    seed
        The source of every random choice in the fit.
    sampling
        The plan of the draw. It has an entry for each row, so a model file leaves it out, and
        `recover` makes it again.
    rule
        The parameters that the plan came from.
    digest
        Checksums of the training data. None if the members don't all come from one draw of one
        table, as after a warm start on other rows. There are no out-of-bag rows then.
    """

    seed: int
    sampling: Sampling | None = None
    rule: DrawRule | None = None
    digest: Digest | None = None

    @property
    def leaves_rows_out(self) -> bool:
        """Whether members have out-of-bag rows, and those are known."""
        return self.sampling is not None and self.sampling.leaves_rows_out

    def is_of(self, matrix: Any) -> bool:
        """Whether an encoded table is known to be the one that the rows were drawn from."""
        given = digest_training(matrix, np.empty(0), None, None)
        return self.digest is not None and given["X"] == self.digest["X"]

    def counts(self, index: int) -> Ints:
        """How often member ``index`` drew each row."""
        assert self.sampling is not None
        return self.sampling.counts(self.seed, index)

    def rows(self, index: int) -> Longs:
        """One entry of ``estimators_samples_``: a member's rows in order, with their repeats."""
        counts = self.counts(index)
        return np.repeat(np.arange(len(counts)), counts)

    def left_out(self, index: int) -> Bools:
        """Which rows are out of bag for member ``index``."""
        assert self.sampling is not None
        return self.sampling.left_out(self.seed, index)

    def batch_left_out(self, members: range) -> Bools:
        """What several members have `left_out`, as members by rows."""
        assert self.sampling is not None
        return self.sampling.batch_left_out(self.seed, members)

    def member_weights(self, data: Labelled) -> Floats | None:
        """The weights that multiply the `counts`, or None if the draw has taken care of them."""
        assert self.rule is not None
        assert self.sampling is not None
        if self.rule.resamples(self.sampling):
            return self.sampling.factors
        return weigh_rows(
            data, "balanced" if self.rule.balances_each_tree else self.rule.class_weight
        )

    def recover(self, data: Labelled, trees: Forest | None = None) -> "Draw | None":
        """The draw with its plan, given the training data. None if it isn't that of the trees."""
        if self.sampling is not None:
            return self
        if self.rule is None:
            return None
        draw = replace(self, sampling=self.rule.plan(data))
        if trees is None:
            return draw
        # Format 1 has only the parameters at the time of saving, which may not be the fit's.
        for index in range(min(trees.n_trees, _CHECKED_TREES)):
            tree = trees.select(index, index + 1)
            n_rows = tree.statistics.rows[: 1 if tree.branches_have_payloads else None].sum()
            if n_rows != np.count_nonzero(draw.counts(index)):
                return None
        return draw


def weigh_rows(data: Labelled, class_weight: Any) -> Floats | None:
    """Each row's weight in training: its own times its class's."""
    factors = None
    if data.classes:
        factors = class_weights(class_weight, data.classes, data.targets, data.weights)
    if factors is None:
        return data.weights
    return factors if data.weights is None else factors * data.weights


def digest_training(
    matrix: Any, targets: NDArray[Any], weights: Floats | None, groups: Ints | None
) -> Digest:
    """A checksum for each argument of ``fit``, whatever its number type and layout."""
    n_rows, n_features = matrix.shape
    step, table = -(-n_rows * n_features // _DIGEST_CELLS), n_rows
    for part in [matrix] if step == 1 else [matrix[::step], matrix[:, ::step]]:
        table = _checksum(part.toarray() if is_sparse(part) else part, start=table)
    return {
        "X": table,
        "y": _checksum(targets),
        "sample_weight": 0 if weights is None or (weights == 1).all() else _checksum(weights),
        "groups": 0 if groups is None else _checksum(groups),
    }


def _checksum(values: NDArray[Any], start: int = 0) -> int:
    step = max(_BLOCK_CELLS * len(values) // max(values.size, 1), 1)
    for first in range(0, len(values), step):
        # Adding zero makes -0.0 and 0.0 the same bits. NaN has many forms too.
        numbers = np.add(values[first : first + step], 0.0, dtype=np.float64, order="C").ravel()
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


def describe_draw(draw: Draw) -> State:
    """The entries "seed", "digest", "draw" and "sampling"."""
    return {
        "seed": draw.seed,
        "digest": draw.digest,
        "draw": draw.rule and draw.rule._asdict(),
        "sampling": PerRow(draw.sampling and describe_sampling(draw.sampling)),
    }


def restore_draw(state: Fields) -> Draw:
    """The reverse of `describe_draw`. A rule's parameters are checked when it plans a draw."""
    digest = rule = None
    if state.has("digest"):
        entries = state.part("digest")
        digest = {name: entries.get(name, int) for name in ("X", "y", "sample_weight", "groups")}
    if state.has("draw"):
        entries = state.part("draw")
        # A parameter that is newer than the file keeps its default.
        names = filter(entries.has, DrawRule._fields)
        rule = DrawRule(**{name: entries.get(name, object) for name in names})
        if entries.get("weighting", str) not in WEIGHTINGS:
            raise NewerFileError(f"its rows were drawn in the unknown way {rule.weighting!r}")
        if rule.ties not in get_args(Ties):
            raise NewerFileError(f"its tied rows were drawn in the unknown way {rule.ties!r}")
    sampling = state.per_row("sampling")
    return Draw(state.integer("seed"), sampling and Sampling(**sampling), rule, digest)


def describe_sampling(sampling: Sampling) -> State:
    """The plan of a draw. The names of its fields, and of a rule's, are part of the format."""
    return {field.name: getattr(sampling, field.name) for field in fields(sampling)}
