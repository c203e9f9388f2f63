"""Each row's effect, and its confidence interval."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dendrum._arrays import Bools, Floats
from dendrum.model.base import NO_CLASSES, FittedModel, category_attribute
from dendrum.model.kinds.causal.findings import Findings, Mean, RowScores
from dendrum.model.leaf_index import find_payloads
from dendrum.model.predict.traversal import predict
from dendrum.model.stored.fields import Fields, PerRow, State, require
from dendrum.model.stored.forests import restore_forest
from dendrum.model.stored.schema import describe_schema, restore_schema
from dendrum.model.summary import Summary, describe_summary, restore_summary
from dendrum.model.trees.forest import Forest
from dendrum.schema.cells import Level
from dendrum.schema.matrices import Matrix
from dendrum.schema.notices import DataWarning, warn
from dendrum.schema.schema import Schema

# The variance between half-samples is a difference of two noisy numbers, and may come out as 0.
# It counts as at least this share of the first.
_LEAST_VARIANCE = 0.4


class EffectScaling(NamedTuple):
    """From the trees' answer to an effect, which is ``average + slope * (answer - offset)``.

    The trees pull effects towards the average where they vary, and find noise where they don't.
    So ``slope`` is fitted on the out-of-bag rows, with the standard error ``slope_error``.
    """

    average: Mean
    offset: float
    slope: float
    slope_error: float

    def effects(self, answers: Floats) -> Floats:
        """The effects for some answers of the trees."""
        return self.average.estimate + self.slope * (answers - self.offset)

    def variances(self, answers: Floats, sampling_variances: Floats) -> Floats:
        """The expected squared errors of the `effects`.

        Shrinking the effects makes them no surer, so only a slope above 1 scales the variance.
        The stretch corrects the trees' bias on average. For one row, it may be off by its own size.
        """
        stretch = max(self.slope, 1.0)
        of_slope = (self.slope_error**2 + (stretch - 1) ** 2) * (answers - self.offset) ** 2
        return stretch**2 * sampling_variances + of_slope + self.average.std_error**2


@dataclass(frozen=True, eq=False)
class FittedCausal(FittedModel):
    """Honest trees, whose leaves hold the two sums of a regression of outcome on treatment.

    Attributes
    ----------
    arms
        The untreated and the treated value, or nothing if the treatment is an amount.
    trees
        A row's answer is the ratio of the two columns that these predict.
    shared_by
        How many consecutive trees share one half of the rows.
    no_overlap
        Trees that predict over 0.5 for a row without overlap, if the fit met such rows.
    by_row
        The training rows' results, which a model file doesn't keep.
    """

    kind = "causal"
    task = "effects"
    methods = ("predict", "predict_interval")
    classes = NO_CLASSES

    schema: Schema
    arms: tuple[Level, ...]
    trees: Forest
    shared_by: int
    scaling: EffectScaling
    no_overlap: Forest | None
    findings: Findings
    summary: Summary | None = None
    by_row: RowScores | None = None

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        return {
            **super().attributes(),
            **category_attribute(self.schema),
            **({"oob_prediction_": self.by_row.effects} if self.by_row else {}),
            "arms_": self.arms,
            "feature_importances_": self.findings.importances.copy(),
            "n_estimators_": self.trees.n_trees,
        }

    def column_importances(self) -> Floats:
        """Each column's share of the differences in the effect."""
        return self.findings.importances

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's effect, in one column."""
        return self.effects(self.schema.encode(X), n_jobs)[:, None]

    def effects(self, matrix: Matrix, n_jobs: int | None) -> Floats:
        """The effect of each encoded row, or NaN if it lacks overlap."""
        effects = self.scaling.effects(divide_sums(predict(self.trees, matrix, n_jobs)))
        effects[self._lack_overlap(matrix, n_jobs)] = np.nan
        return effects

    def predict_interval(
        self, X: Any, coverage: float = 0.95, *, n_jobs: int | None = None
    ) -> Floats:
        """The lower and the upper end of a confidence interval for each row's effect."""
        reach, matrix = self.scaling.average.critical_value(coverage), self.schema.encode(X)
        sums = predict(self.trees, matrix, n_jobs)
        answers = divide_sums(sums)
        variances = self._variance_between_halves(matrix, answers, n_jobs)
        variances /= np.where(sums[:, 1] > 0, sums[:, 1], 1) ** 2
        margins = reach * np.sqrt(self.scaling.variances(answers, variances))
        margins[self._lack_overlap(matrix, n_jobs)] = np.nan
        effects = self.scaling.effects(answers)
        return np.column_stack([effects - margins, effects + margins])

    def _variance_between_halves(
        self, matrix: Matrix, answers: Floats, n_jobs: int | None
    ) -> Floats:
        """The bootstrap of little bags (Sexton and Laake, 2009), as an analysis of variance.

        Trees that share a half of the rows differ by chance alone. What the halves differ by
        beyond that is what another sample would change.
        """
        n_trees, firsts = self.trees.n_trees, range(0, self.trees.n_trees, self.shared_by)
        between, total = np.zeros((2, len(answers)))
        for first in firsts:
            bag = self.trees.select(first, min(first + self.shared_by, n_trees))
            products, squares = bag.values().toarray().T
            for rows, payloads in find_payloads(bag, matrix, n_jobs):
                misfits = products[payloads] - answers[rows, None] * squares[payloads]
                between[rows] += misfits.sum(axis=1) ** 2 / bag.n_trees
                total[rows] += np.square(misfits).sum(axis=1)
        within = (total - between) / (n_trees - len(firsts))
        between /= len(firsts) - 1
        of_sample = np.maximum(between - within, _LEAST_VARIANCE * between) / self.shared_by
        return of_sample + between / n_trees

    def _lack_overlap(self, matrix: Matrix, n_jobs: int | None) -> Bools:
        if self.no_overlap is None:
            return np.zeros(matrix.shape[0], bool)
        lacking = predict(self.no_overlap, matrix, n_jobs)[:, 0] > 0.5
        if lacking.any():
            warn(
                "The effect is unknown for some rows, since training rows like them nearly all had "
                "the same treatment.",
                DataWarning,
                kind="no_overlap",
            )
        return lacking

    def describe(self) -> State:
        """The stored form."""
        _, offset, slope, slope_error = self.scaling
        return {
            "columns": describe_schema(self.schema),
            "arms": list(self.arms),
            "trees": self.trees,
            "shared_by": self.shared_by,
            "scaling": {"offset": offset, "slope": slope, "slope_error": slope_error},
            "no_overlap": self.no_overlap,
            "findings": self.findings.describe(),
            **describe_summary(self.summary),
            "by_row": PerRow(self.by_row and self.by_row._asdict()),
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        schema, arms = restore_schema(state), tuple(state.list("arms", Level))
        require(len(arms) in (0, 2), "the treatment has neither two arms nor none")
        trees, no_overlap = restore_forest(state.part("trees"), schema.n_levels, ()), None
        require(trees.n_columns == 2, "a causal forest has the wrong kind of trees")
        if state.has("no_overlap"):
            no_overlap = restore_forest(state.part("no_overlap"), schema.n_levels, ())
        findings = Findings.restore(state.part("findings"), len(schema.columns))
        line = map(state.part("scaling").number, ("offset", "slope", "slope_error"))
        scaling, by_row = (
            EffectScaling(findings.averages["overlap"], *line),
            state.per_row("by_row"),
        )
        shared_by = state.integer("shared_by", 2, trees.n_trees // 2)
        kept = restore_summary(state, len(schema.columns)), by_row and RowScores(**by_row)
        return cls(schema, arms, trees, shared_by, scaling, no_overlap, findings, *kept)


def divide_sums(sums: Floats) -> Floats:
    """The trees' answers from their two sums. A row that reached only empty leaves gets 0."""
    return np.divide(sums[:, 0], sums[:, 1], out=np.zeros(len(sums)), where=sums[:, 1] > 0)
