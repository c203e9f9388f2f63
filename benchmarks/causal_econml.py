"""EconML's side of `benchmarks.causal`, which runs it in an environment of its own.

python causal_econml.py FOLDER N_TREES N_THREADS
"""

import sys
import time
from pathlib import Path

import pandas as pd

if __name__ == "__main__":
    from econml.dml import CausalForestDML

    folder, n_trees, n_threads = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    train, X_test = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "test.csv")
    forest = CausalForestDML(
        n_estimators=n_trees,
        discrete_treatment=train["treatment"].nunique() == 2,
        n_jobs=n_threads,
        random_state=0,
    )
    start = time.perf_counter()
    forest.fit(train["y"], train["treatment"], X=train[X_test.columns], groups=train.get("group"))
    seconds = time.perf_counter() - start
    low, high = forest.effect_interval(X_test, alpha=0.05)
    result = {"effect": forest.effect(X_test), "low": low, "high": high, "seconds": seconds}
    pd.DataFrame(result).to_csv(folder / "result.csv", index=False)
