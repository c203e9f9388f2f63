"""Successive halving: grow a few trees for each candidate, drop the worst, and go on.

Scores after a few trees can't be compared as they are. A row's out-of-bag (OOB) prediction is the
mean of only those trees that left it out, so its variance, called *noise* here, goes as 1 / their
number. Noise favours settings whose trees vary little, such as large leaves, and small draws,
which leave each row out more often. The score is close to linear in the noise, so each candidate
gets a line through its latest scores, and the lines are compared at the same noise.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from dendrum.fitting.auto_trees import STEP, batches_until_settled
from dendrum.fitting.jobs import Job
from dendrum.fitting.progress import Progress
from dendrum.fitting.spec import ForestSpec
from dendrum.model.decision import Scaling
from dendrum.model.trees.forest import Forest
from dendrum.oob.decisions import decide
from dendrum.oob.scoring import direction, needs_probabilities

# The trees that every candidate has after each round, and the share of them that then goes on.
# The first round only gives each line its first point. The last ends with "auto"'s first batch.
_ROUNDS = ((6, 1), (12, 1 / 2), (STEP, 1 / 3))
_FINALISTS = 2
# The line is fitted to this many of the latest scores.
_POINTS = 3
# The share of the votes that smoothing spreads evenly over the classes.
_SMOOTHING = 0.05


class Candidate:
    """One setting of the parameters, with the trees that it has grown so far."""

    def __init__(self, params: dict[str, Any], spec: ForestSpec, job: Job) -> None:
        self.params, self.spec, self.job = params, spec, job
        self.trees: list[Forest] = []
        self.oob = job.start_out_of_bag()
        self.n_trees, self.score, self.noise = 0, np.nan, np.nan
        self.final_size: Any = math.inf if spec.sizes_itself else spec.n_estimators
        self._scores: dict[float, float] = {}
        self._steady_score, self._is_finished, data = np.nan, False, job.data
        # Candidates are compared by their score times this, so that a loss is minimised.
        self.sign = direction(spec.oob_score, data.targets, data.classes)
        self.judges_probabilities = len(data.classes) == 1 and needs_probabilities(
            spec.oob_score, data.targets, data.classes
        )

    def grow_to(self, n_trees: int, progress: Progress) -> None:
        """Add trees up to this number, or to the forest's final size if that is less."""
        if trees := range(self.n_trees, min(n_trees, self.final_size)):
            # Growing needs room on top of the trees, while the other finalists hold theirs too.
            job, step = self.job, max(len(trees) // 4, 2 * STEP)
            for start in range(0, len(trees), step):
                part = job.grow(trees[start : start + step], progress)
                self.trees.append(part)
                voter = part.voting() if self.spec.hard_voting else part
                self.oob.add_trees(voter, job.data.matrix, job.n_threads)
            self._take_score()

    def finish(self, progress: Progress) -> None:
        """Grow the rest of the forest that a plain fit would."""
        if self.spec.sizes_itself:
            for trees in batches_until_settled(self.oob):
                self.grow_to(trees.stop, progress)
        else:
            self.grow_to(self.final_size, progress)
        self._is_finished = True

    def drop_out(self) -> None:
        """Free the memory of a candidate that has lost."""
        del self.trees, self.oob, self.job

    def score_at(self, noise: float) -> float:
        """The signed score to expect with less noise, or the lowest if there is no score."""
        points = np.array(list(self._scores.items())[-_POINTS:])
        slope = 0.0
        if len(points) > 1:
            noises, scores = (points - points.mean(axis=0)).T
            slope = noises @ scores / (noises @ noises)
        start = self.score if self._is_finished else self._steady_score
        expected = self.sign * (start + slope * (noise - self.noise))
        return -math.inf if math.isnan(expected) else expected

    def share_left_out(self) -> float:
        """The share of the trees that leave out the average row."""
        return float(self.oob.counts.mean() / self.n_trees)

    def _take_score(self) -> None:
        oob, scoring = self.oob, self.spec.oob_score
        self.n_trees, counts = oob.n_members, oob.counts[oob.scored()]
        if len(counts) == 0:
            return
        # A candidate is judged as it would predict, with its calibration and threshold.
        decision = decide(self.spec.decision, oob.classes, oob)
        self.score = self._steady_score = oob.score(scoring, decision)
        if self.judges_probabilities and decision.scaling is None:
            # Among a few trees, a row's class often gets no vote at all. The log loss of such rows
            # is huge and far from linear in the noise, so the line uses smoothed probabilities.
            smoothing = Scaling(1.0, _SMOOTHING / max(oob.n_classes), np.zeros(oob.n_columns))
            self._steady_score = oob.score(scoring, decision._replace(scaling=smoothing))
        self.noise = float(np.mean(1 / counts))
        if math.isfinite(self._steady_score):
            self._scores[self.noise] = self._steady_score


def rank_candidates(candidates: list[Candidate], progress: Progress) -> list[Candidate]:
    """All the candidates, from best to worst. Of equal ones, the earlier comes first."""
    running, dropped = candidates, list[Candidate]()
    for n_trees, share in _ROUNDS:
        for candidate in running:
            candidate.grow_to(n_trees, progress)
        losers = _losers(running, share)
        for candidate in losers:
            candidate.drop_out()
        running, dropped = [one for one in running if one not in losers], losers + dropped
    for candidate in running:
        candidate.finish(progress)
    # Finalists with the same draws are thus ranked by their plain scores.
    most = max(candidate.share_left_out() for candidate in running) or 1.0
    running.sort(key=lambda one: -one.score_at(one.noise * (one.share_left_out() / most)))
    for candidate in running[1:]:
        candidate.drop_out()
    return running + dropped


def _losers(running: list[Candidate], share: float) -> list[Candidate]:
    """Those outside the best share, from best to worst.

    Candidates with different draws are compared only at the end. The line bends where rows have
    only a vote or two, and a large draw takes many trees to get past that.
    """
    ranking = sorted(running, key=lambda one: -one.score_at(1 / one.final_size))
    by_draw = defaultdict(list)
    for one in ranking:
        by_draw[one.spec.draw.replace, one.spec.draw.max_samples].append(one)
    fewest = math.ceil(_FINALISTS / len(by_draw))
    staying = set()
    for rivals in by_draw.values():
        staying.update(rivals[: max(math.ceil(len(rivals) * share), fewest)])
    if running[0].judges_probabilities:
        # The lines of these scores are less sure, so the best score as it stands goes on too.
        staying.add(max(running, key=lambda one: np.nan_to_num(one.sign * one.score, nan=-np.inf)))
    return [one for one in ranking if one not in staying]
