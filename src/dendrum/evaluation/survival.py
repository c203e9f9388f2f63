"""A survival forest for a file's times and events, tested on its out-of-bag rows."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dendrum._arrays import Bools, Floats
from dendrum._fitted import record_of
from dendrum.estimators.survival.concordance import concordance
from dendrum.estimators.survival.curves import kaplan_meier
from dendrum.estimators.survival.forest import RandomSurvivalForest
from dendrum.estimators.survival.outcomes import Outcomes
from dendrum.evaluation.cautions import Caution, check_dataset
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.recipe import Recipe
from dendrum.evaluation.words import count, listing, named
from dendrum.model.kinds.survival import StepFunction
from dendrum.oob.sums import OutOfBag
from dendrum.schema.cells import to_level
from dendrum.schema.levels import level_key
from dendrum.tables.options import quote

PARAMETERS = ("n_estimators", "max_depth", "min_samples_leaf", "max_features", "max_samples")

_HAPPENED, _CENSORED = (1, "yes", "y"), (0, "no", "n")
_RESAMPLES = 100
_RISKS = ("Lowest risk", "Middle", "Highest risk")
_FEW_EVENTS = 30
# A column that tells the event with under this share of a guess's mistakes is suspect.
_LEAK_MISTAKES = 0.05


class RiskGroup(NamedTuple):
    """A third of the rows by out-of-bag risk, and its survival as seen and as predicted.

    ``observed`` and ``predicted`` are at the study's ``times``. The first is NaN at a time that
    the group wasn't followed to.
    """

    title: str
    n_rows: int
    n_events: int
    curve: StepFunction
    observed: Floats
    predicted: Floats


@dataclass
class SurvivalStudy:
    """A fitted survival forest, and the rows that it learnt from."""

    dataset: Dataset
    recipe: Recipe
    model: RandomSurvivalForest
    outcomes: Outcomes

    @property
    def description(self) -> str:
        """The model in a few words."""
        settings = {k: v for k, v in self.recipe.parameters.items() if k != "n_estimators"}
        trees = count(record_of(self.model).forest.trees.n_trees, "tree")
        words = (f"{name.replace('_', '-')} {value}" for name, value in settings.items())
        return ", ".join(["Survival forest", trees, *words])

    @property
    def score(self) -> float:
        """Harrell's C on the out-of-bag rows."""
        return float(vars(self.model)["oob_score_"])

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the score."""
        rows, groups = self._scored, self.dataset.groups
        sample = self.outcomes.take(rows), self._risk[rows], self._weights[rows]
        return concordance_interval(*sample, None if groups is None else groups[rows])

    @cached_property
    def times(self) -> Floats:
        """Round times by which about a quarter, a half and three quarters of the events came."""
        quartiles = np.quantile(self.outcomes.time[self.outcomes.event], [0.25, 0.5, 0.75])
        rounded = [float(f"{time:.2g}") for time in quartiles]
        return np.unique(np.minimum(rounded, self.outcomes.time.max()))

    @cached_property
    def risk_groups(self) -> list[RiskGroup]:
        """The scored rows in thirds, or in fewer groups if many risks are equal."""
        rows, predicted, groups = self._scored, self._predict_survival(), []
        thirds = np.searchsorted(np.quantile(self._risk[rows], [1 / 3, 2 / 3]), self._risk[rows])
        for third in np.unique(thirds):
            own = rows[thirds == third]
            outcomes, weights = self.outcomes.take(own), self._weights[own]
            curve = kaplan_meier(outcomes, weights)
            is_known = (self.times <= curve.x[-1]) | (curve.y[-1] == 0)
            observed = np.where(is_known, curve(self.times), np.nan)
            figures = curve, observed, np.average(predicted[own], 0, weights)
            groups.append(RiskGroup(_RISKS[third], len(own), int(outcomes.event.sum()), *figures))
        return groups

    @property
    def _risk(self) -> Floats:
        return vars(self.model)["oob_prediction_"]

    @property
    def _scored(self) -> Any:
        return np.flatnonzero(~np.isnan(self._risk))

    @property
    def _weights(self) -> Floats:
        weights = self.dataset.weights
        return np.ones(len(self.dataset)) if weights is None else weights

    def _predict_survival(self) -> Floats:
        """Each row's out-of-bag chance of outlasting the `times`."""
        record, n_times = record_of(self.model), len(self.times)
        assert record.forest.draw is not None
        oob = OutOfBag(record.forest.draw, np.zeros((len(self.dataset), n_times)), (0,) * n_times)
        oob.add_trees(record.surviving(self.times), self.dataset.encoded[1], self.model.n_jobs)
        return oob.means()


def run_survival_study(dataset: Dataset, recipe: Recipe, event_value: str | None) -> SurvivalStudy:
    """Fit a survival forest. The dataset's target is the time."""
    name, table = str(dataset.event_name), dataset.table
    check_times_column(dataset.target.name, dataset.y, table.lines, table.noun)
    outcomes = Outcomes(read_events(name, table.frame[name], event_value), dataset.y)
    if not outcomes.event.any():
        raise ValueError(
            f"No row has the event, so there is nothing to learn: {quote(name)} holds only "
            f"{_some_values(table.frame[name].unique())}. Name its value with --event-value."
        )
    model = RandomSurvivalForest(
        **recipe.parameters, oob_score=True, n_jobs=recipe.n_jobs, random_state=recipe.seed
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores|oob_score_ is NaN")
        model.set_params(verbose=int(recipe.verbose))
        model.fit(dataset.X, np.column_stack(outcomes), dataset.weights, dataset.groups)
    study = SurvivalStudy(dataset, recipe, model.set_params(verbose=0), outcomes)
    if np.isnan(study.score):
        raise ValueError(
            "The model can't be tested: that takes an event that another row outlasts, with both "
            "rows left out by some tree. Use more rows, or raise --trees."
        )
    return study


def check_times_column(name: str, times: Floats, lines: Any, noun: str) -> None:
    """Refuse a negative time, and say where it is."""
    if (times < 0).any():
        row = int((times < 0).argmax())
        raise ValueError(
            f"A time can't be negative, but {quote(name)} has {times[row]:g} on {noun} "
            f"{lines[row]}. If that means missing, pass --missing {times[row]:g}."
        )


def read_events(name: str, cells: pd.Series, event_value: str | None) -> Bools:
    """Which rows had the event: those with the ``event_value``, or else with 1, true or yes."""
    codes, values = cells.factorize()
    keys = [level_key(to_level(value) or 0) for value in values]
    if event_value is not None:
        return np.array([key == level_key(event_value) for key in keys])[codes]
    if any(key not in (*_HAPPENED, *_CENSORED) for key in keys):
        raise ValueError(
            f"The --event column must hold 1 and 0, true and false, or yes and no, but "
            f"{quote(name)} has {_some_values(values)}. Name the value that means the event with "
            "--event-value, and all other rows count as censored."
        )
    return np.array([key in _HAPPENED for key in keys])[codes]


def _some_values(values: Iterable[Any]) -> str:
    return listing(sorted(quote(str(to_level(value))) for value in values))


def concordance_interval(
    outcomes: Outcomes, risk: Floats, weights: Floats, groups: Any = None
) -> tuple[float, float]:
    """The 95% interval of Harrell's C, from its spread when rows or groups get random weights."""
    units, random = np.arange(len(risk)) if groups is None else groups, np.random.default_rng(0)
    factors = (random.exponential(size=units.max() + 1)[units] for _ in range(_RESAMPLES))
    margin = 1.96 * float(np.std([concordance(outcomes, risk, weights * one) for one in factors]))
    score = concordance(outcomes, risk, weights)
    return max(score - margin, 0.0), min(score + margin, 1.0)


def find_survival_cautions(study: SurvivalStudy) -> list[Caution]:
    """Every caution that applies, with the serious ones first."""
    found = [*_leaks(study), *check_dataset(study.dataset)]
    if (n_events := int(study.outcomes.event.sum())) < _FEW_EVENTS:
        text = f"With only {count(n_events, 'event')}, the score and the curves are uncertain."
        found.append(Caution("Few events", text))
    return found


def _leaks(study: SurvivalStudy) -> Iterator[Caution]:
    """Find columns of few values that give the event away, such as a cause of death."""
    event, (schema, matrix) = study.outcomes.event, study.dataset.encoded
    guess, names = min(event.sum(), (~event).sum()), []
    for name, column in zip(schema.display_names, matrix.T, strict=True):
        values, codes = np.unique(column, return_inverse=True)
        # A column of many values could match by chance, but not by where its gaps are.
        codes = codes if 10 * len(values) <= guess else np.isnan(column).astype(np.intp)
        mistakes = np.minimum(np.bincount(codes, event), np.bincount(codes, ~event)).sum()
        names += [named(name)] * bool(mistakes < _LEAK_MISTAKES * guess)
    if names and guess >= _FEW_EVENTS:
        text = (
            f"{listing(names)} {'tells' if len(names) == 1 else 'each tell'} almost perfectly "
            "which rows had the event. A column that is known only afterwards makes a model look "
            "far better than it will be in use. If that is so here, leave it out with --drop."
        )
        yield Caution("Possible leak", text, serious=True)
