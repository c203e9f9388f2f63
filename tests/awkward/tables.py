"""Awkward tables whose truth is known.

Each row has a *signal*, which follows from its columns ``a``, ``b`` and ``kind``. A task turns that
into a target: a class, an amount or a time. So one table serves every kind of model.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

N_NEW_ROWS = 2000


class Rows(NamedTuple):
    """Rows with their targets. ``truth`` is what the best model would predict for each.

    ``whole`` is ``X`` before its gaps were made, and ``arguments`` are further keywords of ``fit``.
    """

    X: pd.DataFrame
    whole: pd.DataFrame
    y: np.ndarray
    truth: np.ndarray
    arguments: dict

    @property
    def weights(self):
        return self.arguments.get("sample_weight", np.ones(len(self.y)))

    def take(self, rows):
        X, whole = (frame.iloc[rows].reset_index(drop=True) for frame in (self.X, self.whole))
        arguments = {name: values[rows] for name, values in self.arguments.items()}
        return Rows(X, whole, self.y[rows], self.truth[rows], arguments)


def normal(random, shape):
    return random.normal(size=shape)


def few_values(random, shape):
    return random.integers(-1, 2, shape).astype(float)


def heavy_tailed(random, shape):
    return random.standard_t(3, shape)


def one_wild_value(random, n_rows):
    """One in 400, so that new rows have their share."""
    return random.normal(size=n_rows) + 1e4 * (np.arange(n_rows) % 400 == 7)


def add_constant(random, X, signal, n_train):
    return X.assign(constant=7.3), signal


def add_readings(random, X, signal, n_train):
    """Three readings of one quantity, which ``a`` predicts less well than they do each other."""
    quantity = X["a"] + random.normal(0, 0.5, len(X))
    readings = {f"reading_{i}": quantity + random.normal(0, 0.05, len(X)) for i in range(3)}
    return X.assign(**readings), signal


def add_drift(random, X, signal, n_train):
    """A level that wanders from day to day. The new rows follow in a fifth as many days."""
    days = np.r_[np.arange(n_train), n_train + random.integers(n_train // 5, size=N_NEW_ROWS)]
    level = random.normal(0, 0.3, days.max() + 1).cumsum()[days]
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    return X.assign(date=dates), signal + level - level[:n_train].mean()


def twice(rows):
    return rows.take(np.tile(np.arange(len(rows.y)), 2))


def counted(rows):
    """Each distinct row once, with its count as its weight."""
    parts = rows.X, *(pd.DataFrame(part) for part in (rows.y, *rows.arguments.values()))
    # pandas 2 hashes 0.0 and -0.0 apart.
    keys = pd.util.hash_pandas_object(pd.concat(parts, axis=1).replace(-0.0, 0.0), index=False)
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    rows = rows.take(firsts)
    return rows._replace(arguments=rows.arguments | {"sample_weight": counts})


@dataclass(frozen=True)
class Table:
    """How to make a table. With no arguments, it is a plain one.

    ``odds`` shifts the log-odds of a class or an event, and with ``coarse`` targets tie too.
    ``blank`` columns are missing together in 30% of the rows. ``listing`` rewrites the training
    rows alone. A claim is judged on ``n_repeats`` tables.
    """

    n_rows: int = 400
    values: Callable = normal
    noise: Callable = normal
    odds: float = 0.0
    coarse: bool = False
    extend: Callable | None = None
    blank: list[str] = field(default_factory=list)
    listing: Callable | None = None
    n_repeats: int = 4

    def suits(self, task):
        """Whether what is awkward here bears on a task. Only amounts are wild, and none is rare."""
        if self.noise is one_wild_value:
            return task in (amounts, effects)
        return not (self.odds and task in (amounts, nothing))

    def draw(self, task, seed):
        """The training rows and new ones. ``task`` is one of the functions below."""
        random, n_rows = np.random.default_rng(seed), self.n_rows + N_NEW_ROWS
        whole = pd.DataFrame(self.values(random, (n_rows, 3)), columns=["a", "b", "noise"])
        whole["kind"] = pd.Categorical.from_codes(np.arange(n_rows) % 2, ["even", "odd"])
        signal = (1.5 * whole["a"] + whole["b"].abs() - (whole["kind"] == "odd")).to_numpy()
        if self.extend:
            whole, signal = self.extend(random, whole, signal, self.n_rows)
        X = whole.copy()
        X.loc[random.random(n_rows) < 0.3, self.blank] = np.nan
        rows = Rows(X, whole, *task(self, random, signal))
        train, new = rows.take(np.arange(self.n_rows)), rows.take(np.arange(self.n_rows, n_rows))
        return self.listing(train) if self.listing else train, new


def classes(table, random, signal):
    """Labels of 0 and 1. The truth is the chance of a 1."""
    chance = expit(signal + table.odds)
    return (random.random(len(signal)) < chance).astype(int), chance, {}


def amounts(table, random, signal):
    """The signal with noise. The truth is the signal."""
    y = signal + table.noise(random, len(signal))
    return y.round() if table.coarse else y, signal, {}


def times(table, random, signal):
    """Whether and when an event came, or follow-up ended. The truth is its chance by time 1."""
    rate = np.exp((signal + table.odds) / 2)
    event, end = random.exponential(1 / rate), random.uniform(0.5, 4, len(signal))
    if table.coarse:
        event, end = np.ceil(2 * event) / 2, np.ceil(2 * end) / 2
    return np.c_[event <= end, np.minimum(event, end)], -np.expm1(-rate), {}


def nothing(table, random, signal):
    """For a model that takes no target."""
    return np.zeros(len(signal)), signal, {}


def causes(table, random, signal):
    """As `times`, beside a rival cause. The truth is the incidence of the first by time 1."""
    y, chance, _ = times(table, random, signal)
    rate, rival = -np.log1p(-np.minimum(chance, 1 - 1e-12)), random.exponential(2, len(signal))
    if table.coarse:
        # Just after each step, so that the two causes never tie.
        first = -np.expm1(-rate / 2)
        truth, rival = first * (1 + (1 - first) * np.exp(-1 / 4)), np.ceil(2 * rival) / 2 + 0.01
    else:
        truth = rate / (rate + 0.5) * -np.expm1(-rate - 0.5)
    return np.where((rival < y[:, 1])[:, None], np.c_[0 * rival + 2, rival], y), truth, {}


def effects(table, random, signal):
    """Rows of a high signal are treated more often, and gain more. The truth is the effect."""
    treatment = random.random(len(signal)) < expit(np.tanh(signal) + table.odds / 2)
    if table.n_rows < 20:
        treatment = np.arange(len(signal)) // 2 % 2 == 0
    effect = 1.0 + (signal > 0)
    y = signal + effect * treatment + table.noise(random, len(signal))
    return y.round() if table.coarse else y, effect, {"treatment": treatment}


TABLES = {
    "plain": Table(),
    "counts": Table(4000, few_values, coarse=True, listing=counted),
    "rare class": Table(1500, odds=-5),
    "ties": Table(values=few_values, coarse=True),
    "copies": Table(200, listing=twice),
    "wild target": Table(noise=one_wild_value),
    "heavy tails": Table(values=heavy_tailed, noise=heavy_tailed),
    "blocks of gaps": Table(extend=add_readings, blank=[f"reading_{i}" for i in range(3)]),
    "constant column": Table(extend=add_constant),
    "dozen rows": Table(12, n_repeats=16),
    "drift": Table(extend=add_drift, n_repeats=8),
}
