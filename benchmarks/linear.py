"""The Perceptron and Adaline beside their peers: fit time, memory and accuracy.

Each pair runs the same rule at the same rate, for the same epochs, on standardised rows.
Run: python -m benchmarks.linear [FOLDER]
"""

import tracemalloc
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import describe_setup, geometric_mean, median_seconds, print_table, times
from benchmarks.tables import Table, load_tables, table_parser
from dendrum import Adaline, Perceptron

TABLES = ("letter", "flights", "fashion_mnist_20k")
HEADER = (
    "Table",
    "Dendrum, ms",
    "Peer, ms",
    "Speed-up",
    "Extra memory / input",
    "Accuracy",
    "Peer's accuracy",
)


class NumPyAdaline(ClassifierMixin, BaseEstimator):
    """Full-batch descent as two matrix products an epoch, with no checks of its input."""

    def __init__(self, eta, epochs):
        self.eta, self.epochs = eta, epochs

    def fit(self, X, y):
        classes = np.arange(y.max() + 1)
        targets = (y[:, None] == (classes if len(classes) > 2 else classes[1:])).astype(X.dtype)
        random = np.random.default_rng(42)
        self.w = random.normal(0, 0.01, (targets.shape[1], X.shape[1])).T.astype(X.dtype, "C")
        self.b, self.losses = random.normal(0, 0.01, targets.shape[1]).astype(X.dtype), []
        for _ in range(self.epochs):
            errors = targets - (X @ self.w + self.b)
            self.losses.append(np.mean(errors**2) / 2)
            self.w += self.eta * (X.T @ errors) / len(X)
            self.b += self.eta * errors.mean(axis=0)
        return self

    def predict(self, X):
        net = X @ self.w + self.b
        return net.argmax(axis=1) if net.shape[1] > 1 else (net[:, 0] >= 0.5).astype(int)


def perceptrons(table: Table, epochs: int):
    peer = linear_model.Perceptron(eta0=0.01, max_iter=epochs, tol=None, shuffle=False)
    return Perceptron(0.01, epochs, keep="last"), peer


def row_by_row(table: Table, epochs: int):
    eta = Adaline(epochs=1, batch_size=1).fit(table.X, table.y).eta_
    rule = {"penalty": None, "learning_rate": "constant", "eta0": eta, "shuffle": False}
    peer = linear_model.SGDClassifier("squared_error", max_iter=epochs, tol=None, **rule)
    return Adaline(eta, epochs, batch_size=1), peer


def full_batch(table: Table, epochs: int):
    eta = 1 / (table.X.shape[1] + 1)  # Stable for standardised columns.
    return Adaline(eta, epochs), NumPyAdaline(eta, epochs)


CONTESTS = {
    "Perceptron, against scikit-learn's": perceptrons,
    'Row-by-row Adaline, against `SGDClassifier(loss="squared_error")`': row_by_row,
    "Full-batch Adaline, against a NumPy loop of two products": full_batch,
}


def standardised(table: Table) -> tuple[Table, Table]:
    train, test = table.filled().split()
    scaler = StandardScaler().fit(train.X)
    train, test = (
        part._replace(X=np.ascontiguousarray(scaler.transform(part.X), np.float64))
        for part in (train, test)
    )
    return train, test


def fit_seconds(model, table: Table) -> float:
    return median_seconds(lambda: model.fit(table.X, table.y), repeats=7, budget=0.3)


def extra_bytes(model, table: Table) -> int:
    # Kernels allocate nothing, so Python's own count is the whole of it.
    tracemalloc.start()
    model.fit(table.X, table.y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def results(contest, splits: list[tuple[Table, Table]], epochs: int) -> Iterator[list[str]]:
    ratios = []
    for train, test in splits:
        ours, peer = contest(train, epochs)
        ours.fit(train.X, train.y)  # Loads the kernels.
        seconds = [fit_seconds(model, train) for model in (ours, peer)]
        ratios.append(seconds[1] / seconds[0])
        yield [
            f"{train.name} ({train.X.shape[0]:,} x {train.X.shape[1]})",
            *(f"{1000 * each:.0f}" for each in seconds),
            times(ratios[-1]),
            f"{extra_bytes(ours, train) / train.X.nbytes:.2f}",
            *(f"{test.score(model.predict(test.X)):.3f}" for model in (ours, peer)),
        ]
    yield ["Geometric mean", "", "", times(geometric_mean(ratios)), "", "", ""]


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    tables = [table for table in load_tables(options, TABLES) if table.classify]
    if not tables:
        raise SystemExit("None of these tables has classes to predict.")
    splits = [standardised(table) for table in tables]
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(describe_setup("scikit-learn"), f"{options.epochs} epochs.")
    for title, contest in CONTESTS.items():
        print_table(title, HEADER, results(contest, splits, options.epochs))


if __name__ == "__main__":
    main()
