"""Trees and forests as Treelite models."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator

from dendrum._arrays import Floats
from dendrum.export._models import (
    describe,
    import_extra,
    level_positions,
    levels_left,
    refuse_decision,
    refuse_quantiles,
    trees_to_export,
)
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.trees.forest import LEAF
from dendrum.model.trees.tree import Tree, unpack_tree

if TYPE_CHECKING:
    import treelite


def to_treelite(model: BaseEstimator) -> "treelite.Model":
    """Convert a tree or a forest to a Treelite model, for compiled C or for GPU inference.

    It takes the float64 rows of `to_matrix`. A code that is no level's counts as missing.

    Parameters
    ----------
    model : tree, forest or OOBSearch
        Fitted. A quantile forest is refused, as is a forest with ``calibrate`` or ``threshold``.

    Returns
    -------
    treelite.Model
        It predicts an array of rows by outputs by classes: the probabilities, or in a regression
        the value. Its ``attributes`` name the features, their levels and the classes.

    Examples
    --------
    >>> import numpy as np, treelite
    >>> from dendrum import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0], [1]], [10, 30])
    >>> treelite.gtil.predict(to_treelite(tree), np.array([[0.9]])).tolist()
    [[[30.0]]]
    """
    record = trees_to_export(model, "to_treelite")
    refuse_quantiles(record, "Treelite")
    refuse_decision(record, "Treelite", has_labels=True)
    forest, builder = record.voter, _start_model(record)
    # Treelite gives every output as many classes as the largest has.
    widths = np.maximum(forest.n_classes, 1)
    used = (np.arange(widths.max()) < widths[:, None]).ravel()
    for index in range(forest.n_trees):
        tree = unpack_tree(forest, index)
        values = np.zeros((len(tree.left), len(used)))
        values[:, used] = tree.values
        positions = level_positions(record.trees, record.schema, index)
        _add_tree(builder, tree._replace(values=values), positions)
    return builder.commit()


def _start_model(record: FittedTrees) -> Any:
    import_extra("treelite")
    from treelite import model_builder

    forest = record.voter
    widths = [max(n_classes, 1) for n_classes in forest.n_classes]
    has_classes, has_outputs = max(widths) > 1, len(widths) > 1
    return model_builder.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=model_builder.Metadata(
            num_feature=forest.n_features,
            task_type="kMultiClf" if has_classes else "kRegressor",
            average_tree_output=True,
            num_target=len(widths),
            num_class=widths,
            leaf_vector_shape=(len(widths), max(widths)),
        ),
        # -1 says that a tree predicts them all.
        tree_annotation=model_builder.TreeAnnotation(
            num_tree=forest.n_trees,
            target_id=[-1 if has_outputs else 0] * forest.n_trees,
            class_id=[-1 if has_classes else 0] * forest.n_trees,
        ),
        postprocessor=model_builder.PostProcessorFunc(
            "identity_multiclass" if has_classes else "identity"
        ),
        base_scores=[0.0] * (len(widths) * max(widths)),
        attributes=describe(record),
    )


def _add_tree(builder: Any, tree: Tree, positions: dict[int, Floats]) -> None:
    builder.start_tree()
    nodes = zip(*(part.tolist() for part in tree[:5]), strict=True)
    for node, (left, right, feature, threshold, missing_left) in enumerate(nodes):
        builder.start_node(node)
        children = {"left_child_key": left, "right_child_key": right, "default_left": missing_left}
        if feature == LEAF:
            values = tree.values[node].tolist()
            builder.leaf(values if len(values) > 1 else values[0])
        elif feature in positions:
            # Listing the side that missing values avoid sends every unknown code along with them.
            listed = np.flatnonzero(levels_left(tree, node, positions[feature]) != missing_left)
            builder.categorical_test(
                feature,
                category_list=listed.tolist(),
                category_list_right_child=missing_left,
                **children,
            )
        else:
            builder.numerical_test(feature, threshold, opname="<=", **children)
        builder.sum_hess(tree.weight[node])
        builder.end_node()
    builder.end_tree()
