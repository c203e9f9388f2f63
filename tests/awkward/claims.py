"""What models claim, each beside what they get on new rows.

A claim's function takes a fitted model, its training rows and new rows. It returns what was claimed
and what was got, on a scale where higher is better.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dendrum import Adaline
from dendrum.estimators.linear.encoded import EncodedLinear

COVERAGE = 0.8


class Claim(NamedTuple):
    """On average and beyond chance, a claim may ``flatter``, or be too ``modest``, by so much.

    ``not_on`` names the tables on which the model doesn't make this claim.
    """

    measure: Callable
    flatter: float
    modest: float
    not_on: tuple[str, ...]

    def find_fault(self, claimed, got):
        """What is wrong with the figures of several repeats, if anything."""
        excess = claimed - got
        chance = 3 * excess.std(ddof=1) / np.sqrt(len(excess))
        if -self.modest - chance <= excess.mean() <= self.flatter + chance:
            return None
        return f"{self.measure.__name__} is {claimed.mean():.3f}, but gets {got.mean():.3f}"


def claim(flatter, modest=np.inf, not_on=()):
    return lambda measure: Claim(measure, flatter, modest, not_on)


@claim(flatter=0.03, modest=0.05)
def oob_score(model, train, new):
    return model.oob_score_, model.score(new.X, new.y)


@claim(flatter=0.03)
def set_coverage(model, train, new):
    sets = model.predict_set(new.X, COVERAGE)
    return COVERAGE, sets[model.classes_ == new.y[:, None]].sum() / len(new.y)


@claim(flatter=0.0, not_on=("dozen rows", "drift"))
def sets_are_small(model, train, new):
    """Naming every class would cover too, so most sets must have one."""
    return 0.6, np.mean(model.predict_set(new.X, COVERAGE).sum(axis=1) == 1)


def _share_within(bands, y):
    return np.mean((bands[:, 0] <= y) & (y <= bands[:, 1]))


@claim(flatter=0.03)
def interval_coverage(model, train, new):
    return COVERAGE, _share_within(model.predict_interval(new.X, COVERAGE), new.y)


@claim(flatter=0.1, not_on=("dozen rows", "drift"))
def intervals_are_tight(model, train, new):
    """They cover little more than is asked, where there are rows enough to tell."""
    return interval_coverage.measure(model, train, new)[::-1]


@claim(flatter=0.05, modest=0.12, not_on=("dozen rows", "drift"))
def quantile_band(model, train, new):
    """Quantiles describe the training rows. Only `interval_coverage` allows for few or old ones.

    A target that ties with an end of the band counts half.
    """
    low, high = model.predict(new.X, quantiles=[0.1, 0.9]).T
    return 0.8, np.mean(np.sign(new.y - low) + np.sign(high - new.y)) / 2


def _chances(model, X):
    return model.predict_proba(X) @ (model.classes_ == 1)


@claim(flatter=0.15, modest=0.15)
def class_rate(model, train, new):
    """The mean probability is the true rate, as a share of that."""
    return _chances(model, new.X).mean() / new.truth.mean(), 1


@claim(flatter=0.0)
def probabilities_beat_the_rate(model, train, new):
    rate = np.average(train.y, weights=train.weights)
    return -np.abs(rate - new.truth).mean(), -np.abs(_chances(model, new.X) - new.truth).mean()


@claim(flatter=0.0)
def labels_beat_the_commonest(model, train, new):
    commonest = np.bincount(train.y, train.weights).argmax()
    return np.mean(new.y == commonest) - 0.01, model.score(new.X, new.y)


@claim(flatter=0.0)
def amounts_beat_the_median(model, train, new):
    guess = np.median(np.repeat(train.y, train.weights.astype(int)))
    return tuple(-np.median(np.abs(found - new.truth)) for found in (guess, model.predict(new.X)))


@claim(flatter=0.001)
def converged(model, train, new):
    """Adaline says that it has converged, and its loss is the least there is."""
    exact = EncodedLinear(Adaline(solver="exact")).fit(train.X, train.y, **train.arguments)
    assert model.estimator_.converged_
    return -exact.estimator_.losses_[-1], -model.estimator_.losses_[-1]


@claim(flatter=0.1, modest=0.1)
def event_rate(model, train, new):
    """The mean chance of the event by time 1 is the true one, as a share of that."""
    survival = model.predict_survival_function(new.X, times=[1.0])
    return np.mean(1 - survival) / new.truth.mean(), 1


@claim(flatter=0.1, modest=0.1, not_on=("dozen rows",))
def incidence(model, train, new):
    """The same for the first of two competing causes. A dozen rows may all end before time 1."""
    chances = model.predict_cumulative_incidence(new.X, times=[1.0])[:, model.causes_ == 1]
    return chances.sum() / new.truth.sum(), 1


@claim(flatter=0.1)
def effect_coverage(model, train, new):
    """A few hundred rows can't place the jump in this effect, and the intervals miss beside it."""
    low, high = model.predict_interval(new.X[:300]).T
    holds = (low <= new.truth[:300]) & (new.truth[:300] <= high)
    return 0.95, holds[~np.isnan(low)].mean()


@claim(flatter=0.03)
def average_effect_coverage(model, train, new):
    found = model.average_effect()
    return 0.95, float(found.low <= new.truth.mean() <= found.high)


# To an isolation forest, a later date is unusual, and so is a heavy tail. Among tied rows, it flags
# the kinds that training happened to have fewest of, so its share holds only for those rows.
@claim(flatter=0.02, modest=0.05, not_on=("drift", "ties"))
def outlier_share(model, train, new):
    return 1 - model.contamination, np.mean(model.predict(new.X) == 1)


@claim(flatter=0.0, not_on=("drift", "heavy tails"))
def few_false_alarms(model, train, new):
    return 0.98, np.mean(model.predict(new.X) == 1)


@claim(flatter=0.0)
def gross_error_found(model, train, new):
    slip = new.X[:20].assign(noise=1e6)
    return 1, np.mean(model.predict(slip) == -1)


# An imputer takes no weights.
@claim(flatter=0.08, modest=0.08, not_on=("counts",))
def fill_error(model, train, new):
    """The R² of the fills, in the table's own gaps or else in gaps that new rows get in ``a``."""
    X = new.X if new.X.isna().any(axis=None) else new.X.assign(a=np.nan)
    column = X.columns[X.isna().any()][-1]
    gaps, truth = X[column].isna(), new.whole[column]
    errors = (model.transform(X)[column] - truth)[gaps]
    return 1 - model.oob_error_[column], 1 - np.mean(errors**2) / truth.var()


@claim(flatter=0.0)
def noise_rejected(model, train, new):
    return 1 - model.alpha, float("noise" not in model.get_feature_names_out())


@claim(flatter=0.0, not_on=("dozen rows",))
def signal_selected(model, train, new):
    return 1, float("a" in model.get_feature_names_out())
