"""SHAP values beside the shap package, and OOB importance beside permutation_importance.

SHAP runs on one thread, and both libraries explain the same trees. Importance is what a user of
each library would do: `oob_importance` on the training rows, or scikit-learn's
`permutation_importance` (five repeats) on a held-out fifth. Two noise columns are added for it.
Both take time in proportion to the trees, so the timed forests are small.

    python -m benchmarks.inspection [FOLDER]
"""

import numpy as np
import shap
from sklearn.inspection import permutation_importance

from benchmarks.libraries import DENDRUM, SKLEARN, make_forest
from benchmarks.measure import describe_setup, median_seconds, print_table, times
from benchmarks.tables import Table, load_tables, table_parser
from dendrum.export import to_shap
from dendrum.inspection import oob_importance, shap_values

USUAL = ("adult", "california_housing")
SHAP_TREES, SHAP_ROWS = 5, 100
TIMED_TREES, NOISE_TREES = 20, 100
NOISE_LEVELS = 1000


def compare_shap(table: Table) -> list[str]:
    train, test = table.split()
    forest = make_forest(DENDRUM, table.classify, n_estimators=SHAP_TREES, n_jobs=1)
    rows = test.X[:SHAP_ROWS].astype(np.float64)
    explainer = shap.TreeExplainer(to_shap(forest.fit(train.X, train.y)))
    ours, theirs = shap_values(forest, rows).values, []
    own_seconds = median_seconds(lambda: shap_values(forest, rows))
    their_seconds = median_seconds(
        lambda: theirs.append(explainer.shap_values(rows, check_additivity=False)), budget=0.5
    )
    gap = np.abs(ours - theirs[0]).max() / np.abs(ours).max()
    return [table.name, *compared(own_seconds, their_seconds), f"{gap:.0e}"]


def compare_importance(table: Table) -> list[str]:
    random, n_rows = np.random.default_rng(0), len(table.y)
    noise = [random.random(n_rows), random.integers(NOISE_LEVELS, size=n_rows)]
    X = np.column_stack([table.X, *noise]).astype(np.float32)
    train, test = table._replace(X=X).split()

    def fit(library: str, n_trees: int, **settings):
        forest = make_forest(library, table.classify, n_estimators=n_trees, n_jobs=-1, **settings)
        return forest.fit(train.X, train.y)

    full = fit(DENDRUM, NOISE_TREES, categorical_features=[X.shape[1] - 1])
    found = oob_importance(full, train.X, train.y).importances_mean
    ours, theirs = (
        fit(library, TIMED_TREES).set_params(n_jobs=1) for library in (DENDRUM, SKLEARN)
    )
    own_seconds = median_seconds(lambda: oob_importance(ours, train.X, train.y))
    their_seconds = median_seconds(lambda: permutation_importance(theirs, test.X, test.y), budget=1)
    shares = (f"{share:.2%}" for share in found[-2:] / found.max())
    return [table.name, *compared(own_seconds, their_seconds), *shares]


def compared(own_seconds: float, their_seconds: float) -> list[str]:
    return [f"{own_seconds:.3f}", f"{their_seconds:.3f}", times(their_seconds / own_seconds)]


def main() -> None:
    tables = list(load_tables(table_parser(__doc__, max_rows=25_000).parse_args(), USUAL))
    print(describe_setup("shap", SKLEARN))
    print_table(
        f"Seconds for the SHAP values of {SHAP_ROWS} rows and {SHAP_TREES} trees, on one thread",
        ["Table", "Dendrum", "shap", "Speed-up", "Largest relative gap"],
        map(compare_shap, tables),
    )
    print_table(
        f"Seconds for the importances of {TIMED_TREES} trees, on one thread, and the importance "
        f"of noise as a share of the top one, with {NOISE_TREES} trees",
        ["Table", "Dendrum", SKLEARN, "Speed-up", "Uniform noise", f"{NOISE_LEVELS:,} levels"],
        map(compare_importance, tables),
    )


if __name__ == "__main__":
    main()
