import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import tree
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import dendrum
from dendrum import RandomTreesEmbedding

X, Y = make_circles(200, factor=0.5, noise=0.05, random_state=0)


def test_it_is_the_one_hot_code_of_the_leaves():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.array(["a", "b", None, "c"] * 50)})
    embedding = RandomTreesEmbedding(4, random_state=0).fit(frame)
    coder = OneHotEncoder().fit(embedding.apply(frame))
    expected = coder.transform(embedding.apply(frame)).toarray()
    assert_array_equal(embedding.transform(frame).toarray(), expected)
    names = coder.get_feature_names_out([f"randomtreesembedding_{t}" for t in range(4)])
    embedding.set_params(sparse_output=False).set_output(transform="pandas")
    assert_array_equal(embedding.transform(frame).columns, names)
    assert max(member.get_depth() for member in embedding) == 5
    assert not hasattr(embedding, "predict")


def test_circles_become_linearly_separable():
    assert make_pipeline(RandomTreesEmbedding(30), LinearSVC()).fit(X, Y).score(X, Y) > 0.97


def test_scikit_learns_checks():
    different = "Random targets and cuts don't follow the rows."
    kinds = ("dense", "sparse")
    failing = {f"check_sample_weight_equivalence_on_{kind}_data": different for kind in kinds}
    check_estimator(RandomTreesEmbedding(3), expected_failed_checks=failing, on_skip=None)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_extra_trees_have_scikit_learns_defaults(task):
    kind = getattr(dendrum, f"ExtraTree{task}")
    theirs = getattr(tree, f"ExtraTree{task}")().get_params()
    theirs.pop("categorical_features", None)
    assert theirs.items() <= kind().get_params().items()
    assert type(getattr(dendrum, f"ExtraTrees{task}")(2).fit(X, Y)[0]) is kind
