import json

import numpy as np
import pytest
import treelite

import dendrum
from dendrum.export import to_matrix, to_treelite


def test_trees_predict_the_same(fit_model, table, hard_rows, ask):
    model = fit_model(table)
    frame, matrix = hard_rows(model)
    found = treelite.gtil.predict(to_treelite(model), matrix, nthread=1)
    widths = np.broadcast_to(getattr(model, "n_classes_", 1), model.n_outputs_)
    found = np.hstack([found[:, output, :width] for output, width in enumerate(widths)])
    np.testing.assert_allclose(found, ask(model, frame).reshape(len(frame), -1), 1e-14, 1e-14)


@pytest.mark.parametrize("code", [-1, 90, 1e300])
def test_a_code_that_is_no_level_is_missing(table, code):
    model = dendrum.DecisionTreeRegressor(random_state=0).fit(table, np.arange(len(table)))
    matrix = to_matrix(model, table)
    matrix[:, [2, 3, 5, 6]] = code
    found = treelite.gtil.predict(to_treelite(model), matrix, nthread=1).ravel()
    np.testing.assert_array_equal(
        found, model.predict(table.assign(sex=None, grade=None, town=None))
    )


def test_the_attributes_survive_treelites_own_file(table):
    model = dendrum.DecisionTreeClassifier().fit(table[["sex"]], table["size"] > 0)
    copy = treelite.Model.deserialize_bytes(to_treelite(model).serialize_bytes())
    assert json.loads(json.loads(copy.dump_as_json())["attributes"]) == {
        "features": [{"name": "sex", "kind": "categorical", "levels": ["f", "m"]}],
        "classes": [False, True],
    }


def test_a_linear_model_is_refused():
    with pytest.raises(ValueError, match="trees and forests, not a Perceptron"):
        to_treelite(dendrum.Perceptron().fit([[-1], [1]], [0, 1]))
