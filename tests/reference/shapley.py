"""Shapley values by their definition: every subset of the features, and a plain recursion."""

import itertools
import math

import numpy as np
import pandas as pd


def shapley_values(model, row):
    """The values of one row, given as a list of cells, by feature and column, and their base."""
    tree, n_features = model.tree_, len(row)

    def goes_left(node):
        cell = row[tree.feature[node]]
        if pd.isna(cell):
            return tree.missing_go_to_left[node]
        if isinstance(cell, str):
            return cell in tree.left_categories(node)
        return cell <= tree.exact_threshold[node]

    def expected(known, node=0):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return np.concatenate(
                [v[:n] for v, n in zip(tree.value[node], tree.n_classes, strict=True)]
            )
        if tree.feature[node] in known:
            return expected(known, left if goes_left(node) else right)
        weights = tree.weighted_n_node_samples[[left, right]]
        return np.average([expected(known, left), expected(known, right)], 0, weights)

    worth = {
        frozenset(known): expected(known)
        for size in range(n_features + 1)
        for known in itertools.combinations(range(n_features), size)
    }
    base = worth[frozenset()]
    values = np.zeros((n_features, len(base)))
    for known in worth:
        for feature in set(range(n_features)) - known:
            orders = n_features * math.comb(n_features - 1, len(known))
            values[feature] += (worth[known | {feature}] - worth[known]) / orders
    return values, base
