"""scikit-survival's side of `benchmarks.survival`, which runs it in an environment of its own.

python benchmarks/survival_peer.py SPLIT.npz RESULT.npz N_TREES
"""

import pickle
import sys
import time

import numpy as np


class ByteCounter:
    """A file that only counts, since a forest's pickle may be too large to hold twice."""

    size = 0

    def write(self, data) -> None:
        self.size += memoryview(data).nbytes


def run(forest, split) -> dict:
    """Fit either library's forest, and predict the risks and the whole curves of the test rows."""
    X, y, X_test, grid = (split[name] for name in ("X", "y", "X_test", "grid"))
    start = time.process_time()
    forest.fit(X, y)
    risk = forest.predict(X_test)
    curves = forest.predict_survival_function(X_test, return_array=True)
    seconds = time.process_time() - start
    pickle.dump(forest, counter := ByteCounter(), protocol=5)
    survival = curves[:, np.searchsorted(forest.unique_times_, grid, "right") - 1]
    return {"seconds": seconds, "bytes": counter.size, "risk": risk, "survival": survival}


if __name__ == "__main__":
    from sksurv.ensemble import RandomSurvivalForest

    with np.load(sys.argv[1]) as split:
        RandomSurvivalForest(1).fit(split["X"][:50], split["y"][:50])
        forest = RandomSurvivalForest(int(sys.argv[3]), random_state=int(split["seed"]))
        np.savez(sys.argv[2], **run(forest, split))
