"""How an ensemble and its members score on the rows that they never drew."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum._display import Display, Displayed
from dendrum.estimators.bagging.base import Bag
from dendrum.estimators.out_of_bag import replay
from dendrum.estimators.trees.forest import BaseForest
from dendrum.inspection._models import fitted
from dendrum.model.base import split_outputs
from dendrum.model.holder import decision_of
from dendrum.oob.importance import first_columns
from dendrum.oob.scoring import score_predictions
from dendrum.oob.sums import OutOfBag


def oob_curve(
    forest: BaseForest | Bag, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None
) -> Floats:
    """The out-of-bag (OOB) score after each tree, which shows whether more trees would help.

    Parameters
    ----------
    forest : forest or bagging model
        Fitted, with or without ``oob_score``.
    X, y, sample_weight, groups
        What it was fitted with. Anything else is refused.

    Returns
    -------
    ndarray of shape (n_estimators,)
        Accuracy or R², unless the model's ``oob_score`` is a function or a scorer. Each score is
        over the rows that some tree so far has left out, and is NaN while there are none.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dendrum import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> scores = oob_curve(forest, X, y)
    >>> len(scores), float(scores[-1]) == forest.oob_score_
    (100, True)
    """
    model = fitted(forest, "oob_curve", BaseForest, Bag)
    oob, predictions, _ = replay(model, "oob_curve", X, y, sample_weight, groups)
    scores, decision = [], decision_of(model)
    for rows, values in predictions():
        oob.add_member(rows, values)
        scores.append(oob.score(model.oob_score, decision))
    return np.array(scores, np.float64)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Displayed):
    """What `diagnose` finds. Scores are out-of-bag accuracy or R².

    Attributes
    ----------
    member_scores : ndarray of shape (n_estimators,)
        Each member's score, or NaN if it left no row out.
    ensemble_score : float
        The score of all the members together.
    chance_score : float
        The score of always predicting the commonest class, or the mean.
    correlation : float
        How alike the members' mistakes are, from 0 to 1. NaN if they make none.
    strength : float or None
        The true class's lead over its best rival, as a share of the votes, on the average row.
        None in a regression.

    Examples
    --------
    >>> from dendrum import RandomForestRegressor
    >>> X = np.random.default_rng(0).random((200, 2))
    >>> y = X.sum(axis=1)
    >>> found = diagnose(RandomForestRegressor(random_state=0).fit(X, y), X, y)
    >>> bool(found.ensemble_score > found.member_scores.mean() > found.chance_score)
    True
    """

    member_scores: Floats
    ensemble_score: float
    chance_score: float
    correlation: float
    strength: float | None

    def _display(self) -> Display:
        rows: list[tuple[str, object]] = [
            ("score of the ensemble", self.ensemble_score),
            ("mean score of a member", np.nanmean(self.member_scores)),
            ("score by chance", self.chance_score),
            ("correlation of mistakes", self.correlation),
        ]
        if self.strength is not None:
            rows.append(("strength", self.strength))
        return Display(f"{len(self.member_scores):,} members, out of bag", ["", "value"], rows)


def diagnose(
    ensemble: BaseForest | Bag, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None
) -> Diagnosis:
    """Whether the members beat chance and make different mistakes, as an ensemble needs.

    Strength and correlation are Breiman's (2001) out-of-bag estimates, averaged over the outputs.
    With only a few members the correlation comes out too high.

    Parameters
    ----------
    ensemble : forest or bagging model
        Fitted, with or without ``oob_score``.
    X, y, sample_weight, groups
        What it was fitted with. Anything else is refused.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dendrum import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> found = diagnose(RandomForestClassifier(random_state=0).fit(X, y), X, y)
    >>> round(found.chance_score, 2), bool(found.member_scores.min() > 0.7), found.strength > 0.8
    (0.33, True, True)
    """
    model = fitted(ensemble, "diagnose", BaseForest, Bag)
    oob, predictions, _ = replay(model, "diagnose", X, y, sample_weight, groups)
    classify = any(oob.n_classes)
    weights = np.ones(len(oob.targets)) if oob.weights is None else oob.weights
    # Breiman counts votes, even where the ensemble averages probabilities.
    tally = OutOfBag(oob.draw, oob.targets, oob.n_classes, oob.weights)
    member_scores, ballots = [], []
    for rows, values in predictions():
        oob.add_member(rows, values)
        rows, values = rows[weights[rows] > 0], values[weights[rows] > 0]
        truth = oob.targets[rows]
        member_scores.append(score_predictions(True, truth, values, oob.classes, weights[rows]))
        ballot: Any = _winners(values, oob.n_classes) if classify else values
        tally.add_member(rows, _as_columns(ballot, oob.n_columns) if classify else values)
        if len(rows):
            ballots.append((rows, ballot))
    if not ballots:
        raise ValueError("Every member drew every row, so diagnose has no rows to work with.")
    correlation, strength = (_margins if classify else _residuals)(tally, ballots, weights)
    chance = _commonest_share(oob.targets, weights) if classify else 0.0
    return Diagnosis(np.array(member_scores), oob.score(), chance, correlation, strength)


# Each member's rows, and what it predicts for each output: a value, or the column of a class.
Ballots = list[tuple[Longs, NDArray[Any]]]


def _winners(shares: Floats, n_classes: tuple[int, ...]) -> Longs:
    winners = [part.argmax(axis=1) for part in split_outputs(shares, n_classes)]
    return first_columns(n_classes) + np.column_stack(winners)


def _as_columns(winners: Longs, n_columns: int) -> Floats:
    votes = np.zeros((len(winners), n_columns))
    np.put_along_axis(votes, winners, 1.0, axis=1)
    return votes


def _commonest_share(targets: NDArray[Any], weights: Floats) -> float:
    # Several outputs are right only together. Sorting rows is slow, so a single one is spared it.
    labels = (
        targets if targets.shape[1] == 1 else np.unique(targets, return_inverse=True, axis=0)[1]
    )
    return float(np.bincount(labels.ravel(), weights).max() / weights.sum())


def _margins(tally: OutOfBag, ballots: Ballots, weights: Floats) -> tuple[float, float]:
    """A member's margin on a row is 1 for the true class, -1 for its best rival, and else 0."""
    shares, truth = np.nan_to_num(tally.means()), tally.targets + first_columns(tally.n_classes)
    right = np.take_along_axis(shares, truth, axis=1)
    np.put_along_axis(shares, truth, -1.0, axis=1)
    rival = _winners(shares, tally.n_classes)
    # An output with a single class has no rival.
    margins = right - np.maximum(np.take_along_axis(shares, rival, axis=1), 0)
    deviations = []
    for rows, votes in ballots:
        own = np.where(votes == truth[rows], 1.0, -1.0 * (votes == rival[rows]))
        deviations.append(_deviation(own, weights[rows]))
    scored = tally.scored()
    correlation = _correlation(_deviation(margins[scored], weights[scored]), deviations)
    return correlation, float(np.average(margins[scored].mean(axis=1), weights=weights[scored]))


def _residuals(tally: OutOfBag, ballots: Ballots, weights: Floats) -> tuple[float, None]:
    """In a regression, the residuals take the margins' place, and aren't centred."""
    scored = tally.scored()
    spans = np.ptp(tally.targets[scored], axis=0)
    # No square overflows in units of the span. A constant output has only rounding errors.
    spans[spans == 0] = np.inf

    def error(rows: NDArray[Any], values: Floats) -> Floats:
        return _root_mean_square((tally.targets[rows] - values) / spans, weights[rows])

    errors = [error(*ballot) for ballot in ballots]
    return _correlation(error(scored, tally.means()[scored]), errors), None


def _root_mean_square(values: Floats, weights: Floats) -> Floats:
    return np.sqrt(np.average(values**2, axis=0, weights=weights))


def _deviation(values: Floats, weights: Floats) -> Floats:
    shifted = values - values[0]
    return _root_mean_square(shifted - np.average(shifted, axis=0, weights=weights), weights)


def _correlation(together: Floats, alone: list[Floats]) -> float:
    """The share of the members' variance that averaging them leaves."""
    typical = np.mean(alone, axis=0)
    varies = typical > 0
    if not varies.any():
        return np.nan
    return float(np.mean(np.minimum(together[varies] / typical[varies], 1) ** 2))
