"""Drawing the features that a node tries.

As in scikit-learn, constant features count towards ``max_features``, but the draw goes on until it
has met one that varies. The list of features is shuffled in place, in three parts::

    [ constant in this node | drawn, and varying | not drawn yet ]
      0                       n_constant           n_drawn

A feature that is constant in a node is constant in its children too, so they start from the same
first part and never look at its columns again.
"""

from typing import NamedTuple

from dendrum._arrays import Ints
from dendrum._jit import inline, widen
from dendrum.model.sampling.randomness import Stream, random_below


class FeatureDraw(NamedTuple):
    """How far a node's draw has got.

    ``n_inherited`` counts the constant features known from the ancestors that can still come up,
    and ``n_wanted`` is what remains of ``max_features``.
    """

    n_constant: int
    n_drawn: int
    n_inherited: int
    n_wanted: int


@inline
def start_draw(n_constant: int, n_unlisted: int, max_features: int) -> FeatureDraw:
    """The draw of a node whose ancestors found ``n_constant`` constant features.

    ``n_unlisted`` more are known to be constant, and are not in the list at all.
    """
    return FeatureDraw(n_constant, n_constant, n_constant + n_unlisted, max_features)


@inline
def draw_feature(features: Ints, stream: Stream, draw: FeatureDraw) -> FeatureDraw:
    """Move one more feature to ``features[draw.n_drawn]``, unless the draw is over."""
    n_constant, n_drawn, n_inherited, n_wanted = draw
    while n_drawn < len(features) and (n_wanted > 0 or n_drawn == n_constant):
        n_inherited = n_inherited if n_wanted > 0 else 0
        n_wanted -= 1
        drawn = n_drawn + random_below(stream, len(features) - n_drawn + n_inherited)
        if drawn < len(features):
            features[drawn], features[n_drawn] = features[n_drawn], features[drawn]
            return FeatureDraw(n_constant, n_drawn + 1, n_inherited, n_wanted)
        n_inherited -= 1
    return FeatureDraw(n_constant, n_drawn, n_inherited, n_wanted)


@inline
def mark_constant(features: Ints, draw: FeatureDraw, index: int) -> FeatureDraw:
    """Record that the drawn feature at an index of the list is constant in the node."""
    feature = widen(features[index])
    features[index], features[draw.n_constant] = features[draw.n_constant], feature
    return FeatureDraw(draw.n_constant + 1, draw.n_drawn, draw.n_inherited, draw.n_wanted)
