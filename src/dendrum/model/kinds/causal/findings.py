"""What the fit of a causal forest found about its rows as a whole."""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._parameters import check_number
from dendrum.model.stored.fields import Fields, State, require

TARGETS = ("all", "treated", "overlap")
SHARES = np.linspace(0, 1, 51)


class Mean(NamedTuple):
    """An estimate whose error follows Student's t, with these ``degrees`` of freedom."""

    estimate: float
    std_error: float
    degrees: float

    def critical_value(self, coverage: float) -> float:
        """How many standard errors an interval reaches to each side."""
        # A service that asks for no interval needn't wait for this import.
        from scipy.special import stdtrit

        coverage = check_number("coverage", coverage, 0, 1, inclusive=False)
        return float(stdtrit(self.degrees, (1 + coverage) / 2))

    @classmethod
    def restore(cls, fields: Fields) -> Self:
        """The reverse of ``_asdict``."""
        mean = cls._make(map(fields.number, cls._fields))
        require(mean.std_error >= 0 and mean.degrees >= 1, "an estimate's error is out of range")
        return mean


class Targeting(NamedTuple):
    """The gain per row from treating only the top share of the rows, known as the Qini curve.

    For each of the `SHARES`, the gain is that share of the ``average`` effect, plus an ``extra``
    gain from the ranking, which has the standard ``errors``.
    """

    average: Mean
    extra: Floats
    errors: Floats

    def curve(self, lower_is_better: bool) -> tuple[Floats, Floats]:
        """The gain at each of the `SHARES`, and the half-width of its 95% band."""
        # The rows with the lowest effects are those that the top of the ranking leaves.
        way, average = -1 if lower_is_better else 1, self.average
        gains = way * SHARES * average.estimate + self.extra[::way]
        errors = np.hypot(SHARES * average.std_error, self.errors[::way])
        return gains, average.critical_value(0.95) * errors


class Findings(NamedTuple):
    """The results of a study, which a model file keeps.

    Attributes
    ----------
    averages
        The average effect for those of the `TARGETS` that the rows can tell.
    heterogeneity
        The slope of the true effects on the trees' out-of-bag answers.
    importances
        Each column's share of the differences in the effect.
    share_without_overlap
        The share of the rows that have no like rows with another treatment.
    """

    averages: dict[str, Mean]
    heterogeneity: Mean
    targeting: Targeting
    importances: Floats
    share_without_overlap: float

    def describe(self) -> State:
        """The stored form."""
        return self._asdict() | {
            "averages": {target: mean._asdict() for target, mean in self.averages.items()},
            "heterogeneity": self.heterogeneity._asdict(),
            "targeting": self.targeting._asdict() | {"average": self.targeting.average._asdict()},
        }

    @classmethod
    def restore(cls, fields: Fields, n_features: int) -> Self:
        """The reverse of `describe`."""
        averages, targeting = fields.part("averages"), fields.part("targeting")
        extra, errors = (targeting.finite(name, len(SHARES)) for name in ("extra", "errors"))
        require(averages.has("overlap"), "the average effect is missing")
        return cls(
            {one: Mean.restore(averages.part(one)) for one in TARGETS if averages.has(one)},
            Mean.restore(fields.part("heterogeneity")),
            Targeting(Mean.restore(targeting.part("average")), extra, errors),
            fields.finite("importances", n_features),
            fields.number("share_without_overlap"),
        )


class RowScores(NamedTuple):
    """The training rows' out-of-bag ``effects``, and their doubly robust ``scores``.

    A score is a noisy but unbiased effect. Score ``i`` is that of the user's row ``rows[i]``, has
    a weight, and belongs to a unit: a group, or else the row alone. ``ranking`` orders the scores
    by their predicted effect. Rows without weight or overlap have no score. ``labels`` are the
    hashes of the table's index, if it had one.
    """

    effects: Floats
    rows: Longs
    scores: Floats
    weights: Floats
    units: Ints
    ranking: Floats
    labels: Longs | None = None

    def shares_above(self) -> Floats:
        """For each score, the share of the weight that ranks before it, with half of its own."""
        order = np.argsort(-self.ranking, kind="stable")
        weights, shares = self.weights[order], np.empty(len(order))
        shares[order] = (weights.cumsum() - weights / 2) / weights.sum()
        return shares
