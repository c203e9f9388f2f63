"""Finding the model to inspect, and replaying an ensemble on the rows that it left out."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dendrum._arrays import Floats, Longs
from dendrum.engine.predict.traversal import find_leaves
from dendrum.trees.bag import Bag
from dendrum.trees.base import TreeModel
from dendrum.trees.decision_tree import DecisionTree
from dendrum.trees.ensemble import check_same_training, require_rows_left_out
from dendrum.trees.forest import BaseForest
from dendrum.trees.out_of_bag import OutOfBag
from dendrum.trees.search import OOBSearch

# The (row, tree) pairs whose leaves are held at a time.
_BATCH_CELLS = 2**23
_KINDS: dict[type, str] = {
    BaseForest: "forest",
    Bag: "bagging model",
    DecisionTree: "single tree",
    TreeModel: "tree or forest",
}


def fitted(model: Any, purpose: str, *kinds: type) -> Any:
    """The model itself, or a search's best one, if it is of one of the kinds."""
    if isinstance(model, OOBSearch):
        check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, kinds):
        kind = type(model)
        advice = " Pass its last step, and X as that step sees it." if kind is Pipeline else ""
        raise TypeError(
            f"{purpose} needs a Dendrum {' or '.join(_KINDS[wanted] for wanted in kinds)}, not "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}.{advice}"
        )
    check_is_fitted(model)
    return model


class Replay(NamedTuple):
    """An ensemble's training data, given again.

    ``oob`` has no members yet. ``opinions()`` yields each member's OOB rows and its values for
    them. ``table`` is X as the members read it: a forest's matrix, or a bag's `Table`.
    """

    oob: OutOfBag
    opinions: Callable[[], Iterator[tuple[Longs, Floats]]]
    table: Any


def replay(ensemble: BaseForest | Bag, purpose: str, X: Any, *labels: Any) -> Replay:
    """Check that ``X`` and the ``labels`` (y, weights and groups) are the fit's, and set out."""
    if isinstance(ensemble, Bag):
        bag = ensemble._prepare(ensemble._align(X), *labels)
        check_same_training(ensemble._digest, bag.digest)
        # The plan of the fit itself still holds if the parameters have been changed since.
        bag = bag._replace(sampling=(ensemble._samplings or [bag.sampling])[0])
        require_rows_left_out(bag.sampling, purpose)
        oob = OutOfBag(bag.sampling, ensemble._seed, bag.targets, bag.n_classes, bag.weights)
        return Replay(oob, lambda: ensemble._oob_opinions(bag), bag.table)
    data, sampling = ensemble._reread(X, *labels)
    require_rows_left_out(sampling, purpose)
    oob = OutOfBag(sampling, ensemble._seed, data.targets, data.n_classes, data.weights)
    return Replay(oob, lambda: _tree_opinions(ensemble, data.matrix, oob), data.matrix)


def _tree_opinions(model: BaseForest, matrix: Any, oob: OutOfBag) -> Iterator[tuple[Longs, Floats]]:
    n_trees, batch_size = len(model), max(_BATCH_CELLS // matrix.shape[0], 1)
    for start in range(0, n_trees, batch_size):
        batch = model._voter.select(start, min(start + batch_size, n_trees))
        leaves = find_leaves(batch, matrix, model.n_jobs)
        records, values = batch.leaf_records(), batch.values()
        for tree, root in enumerate(batch.node_starts[:-1]):
            rows = np.flatnonzero(oob.sampling.counts(oob.seed, start + tree) == 0)
            yield rows, values[records[root + leaves[rows, tree]]].toarray()
