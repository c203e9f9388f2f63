"""Planning which rows each member of a forest or a bag draws."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from dendrum._parameters import ParameterError, is_integer
from dendrum.fitting.spec import Seed
from dendrum.fitting.ties import read_ties
from dendrum.model.draw import Digest, Draw, DrawRule, Labelled
from dendrum.model.trees.forest import Forest
from dendrum.schema.notices import warn

_FEW_ROWS = 5
_BALANCING = ("balanced", "balanced_subsample")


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


def start_draw(
    rule: DrawRule,
    data: Labelled,
    digest: Digest,
    random_state: Seed,
    previous: Draw | None = None,
    trees: Forest | None = None,
    *,
    thins: bool = False,
) -> Draw:
    """The draw of a fit. A warm start passes its ``previous`` draw, and a forest's ``trees``.

    Where every member gets all the rows, weights multiply. With ``thins``, they act on a draw
    even then, and light rows are dropped at random.
    """
    rule = settle_rule(rule, data, thins=thins)
    past = previous.rule if previous and previous.digest == digest else None
    if past and past.replace == rule.replace and past.max_samples == rule.max_samples:
        # A model that was saved with another way of drawing goes on with it.
        rule = rule._replace(weighting=past.weighting, ties=past.ties)
    sampling = rule.plan(data)
    if rule.scheme == "balanced" and sampling.draws[0] < _FEW_ROWS < sampling.sizes.max():
        warn(
            f"sampling='balanced' draws only {sampling.draws[0]} from each class, which is little "
            "to learn from. Raise max_samples, or use sampling='stratified' with class weights."
        )
    if previous is None:
        return Draw(draw_seed(random_state), sampling, rule, digest)
    earlier = previous.recover(data, trees) if previous.digest == digest else None
    same = earlier and earlier.sampling and earlier.sampling.draws_like(sampling)
    return Draw(previous.seed, sampling, rule, digest if same else None)


def settle_rule(rule: DrawRule, data: Labelled, *, thins: bool = False) -> DrawRule:
    """Suit the parameters of a draw to the table: to its weights, and to what its ties mean."""
    takes_all = not rule.replace and rule.scheme != "balanced" and _is_all(rule.max_samples, data)
    if data.groups is None and rule.weighting != "chances" and (thins or not takes_all):
        ties = read_ties(data.matrix, data.targets, data.weights, bool(data.classes))
        rule = rule._replace(ties=ties)
    if rule.scheme == "balanced" and rule.ties == "counts":
        # It is the individuals that are to be balanced, and not the rows that count them.
        rule = rule._replace(scheme="uniform", class_weight=rule.class_weight or "balanced")
    elif rule.scheme == "balanced" and str(rule.class_weight) in _BALANCING:
        rule = rule._replace(class_weight=None)
    if not takes_all:
        return rule
    if rule.balances_each_tree:
        rule = rule._replace(class_weight="balanced")
    # Tied rows share their leaves, where weights that multiply have their full effect.
    if rule.weighting == "proportional" and not (thins and rule.ties == "apart"):
        rule = rule._replace(weighting="multiply")
    return rule._replace(ties="apart")


def _is_all(max_samples: float | None, data: Labelled) -> bool:
    if is_integer(max_samples):
        weights = data.weights
        return max_samples == (len(data.targets) if weights is None else np.count_nonzero(weights))
    return max_samples is None or max_samples == 1
