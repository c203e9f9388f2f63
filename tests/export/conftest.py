import warnings

import numpy as np
import pandas as pd
import pytest

import dendrum
from dendrum.export import to_matrix

N_ROWS = 300


def mixed_table(seed=0, n_rows=N_ROWS):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": random.normal(size=n_rows),
            "stamp": 1.7e9 + random.integers(100, size=n_rows) / 2,
            "sex": random.choice(["f", "m"], n_rows),
            "grade": pd.Categorical.from_codes(random.integers(4, size=n_rows), list("dcba"), True),
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(50, size=n_rows), "D"),
            "town": random.choice([f"town {number}" for number in range(90)], n_rows),
            "empty": pd.Series([None] * n_rows, dtype="category"),
        }
    )
    return table.mask(random.random(table.shape) < 0.1)


def fit(name, X):
    random = np.random.default_rng(1)
    values, classes = random.normal(size=len(X)), random.integers(30, size=len(X))
    words = np.array(["no", "yes", "süß"])[classes % 3]
    forest = {"n_estimators": 6, "random_state": 0}
    classifier, regressor = dendrum.RandomForestClassifier, dendrum.RandomForestRegressor
    model, y = {
        "two classes": (classifier(**forest), classes % 2 == 0),
        "many classes": (classifier(**forest, min_samples_leaf=3), classes * 10),
        "one class": (classifier(**forest), ["only"] * len(X)),
        "hard votes": (classifier(**forest, voting="hard", max_depth=4), words),
        "class outputs": (classifier(**forest), np.column_stack([classes % 2, classes % 5])),
        "some lone leaves": (classifier(12, random_state=0), np.arange(len(X)) == 0),
        "tree": (dendrum.DecisionTreeClassifier(random_state=0), words),
        "regression": (regressor(**forest), values),
        "value outputs": (regressor(**forest), np.c_[values, classes, -values]),
        "monotonic": (regressor(**forest, monotonic_cst=[1] + [0] * (X.shape[1] - 1)), values),
        "extra trees": (dendrum.ExtraTreesRegressor(**forest), values + 1e9),
    }[name]
    return model.fit(X, y)


@pytest.fixture(
    scope="session",
    params=[
        *("two classes", "many classes", "one class", "hard votes", "class outputs", "tree"),
        *("some lone leaves", "regression", "value outputs", "monotonic", "extra trees"),
    ],
)
def fit_model(request):
    return lambda X: fit(request.param, X)


@pytest.fixture(scope="session")
def table():
    return mixed_table()


@pytest.fixture(scope="session")
def hard_rows():
    """New rows for a model, as a frame and as a matrix: gaps, unseen levels, and thresholds."""

    def make(model):
        frame = mixed_table(2, 400)[list(model.feature_names_in_)]
        frame.loc[::7, "sex"] = "x"
        if hasattr(model, "_forest"):
            feature, threshold, _ = model._record.trees.routing()
            for place, name in enumerate(["size", "stamp"]):
                cuts = threshold[(feature == place) & (threshold < 1e300)][:100]
                cuts = np.r_[cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)]
                frame.loc[: len(cuts) - 1, name] = cuts
        with pytest.warns(UserWarning, match="unseen"):
            return frame, to_matrix(model, frame)

    return make


@pytest.fixture(scope="session")
def ask():
    """A model's own answer to rows with unseen levels, its outputs side by side."""

    def answer(model, frame, method=None):
        method = method or ("predict_proba" if hasattr(model, "predict_proba") else "predict")
        with warnings.catch_warnings(action="ignore"):
            found = getattr(model, method)(frame)
        return np.hstack(found) if isinstance(found, list) else found

    return answer
