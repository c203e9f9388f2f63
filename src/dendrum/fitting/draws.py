"""Planning which rows each member of a forest or a bag draws."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from dendrum._parameters import ParameterError, is_integer
from dendrum.fitting.spec import Seed
from dendrum.model.draw import Digest, Draw, DrawRule, Labelled
from dendrum.model.trees.forest import Forest
from dendrum.schema.notices import warn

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


def start_draw(
    rule: DrawRule,
    data: Labelled,
    digest: Digest,
    random_state: Seed,
    previous: Draw | None = None,
    trees: Forest | None = None,
) -> Draw:
    """The draw of a fit. A warm start passes its ``previous`` draw, and a forest's ``trees``."""
    takes_all_rows = not rule.replace and rule.max_samples is None and rule.scheme != "balanced"
    if rule.balances_each_tree and takes_all_rows:
        rule = rule._replace(class_weight="balanced")
    past = previous.rule if previous and previous.digest == digest else None
    if past and past.replace == rule.replace:
        # A model that was saved with another way of weighting goes on with it.
        rule = rule._replace(weighting=past.weighting)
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
