"""The Perceptron and Adaline as a textbook would write them: one unit, plain NumPy, slow."""

import numpy as np
from sklearn.datasets import load_iris


def iris():
    X, y = load_iris(return_X_y=True)
    return X[:100, [0, 2]], y[:100]


def noisy(n_rows=120, n_features=4, n_classes=3, seed=0):
    """Classes that overlap."""
    random = np.random.default_rng(seed)
    y = random.permutation(n_rows) % n_classes
    centres = random.normal(size=(n_classes, n_features))
    return centres[y] + random.normal(size=(n_rows, n_features)), y


def problems(X, y, seed=42):
    """The rows with a column of ones, and each unit's targets and starting weights."""
    classes = np.unique(y)
    classes = classes[1:] if len(classes) == 2 else classes
    random = np.random.default_rng(seed)
    w = random.normal(0, 0.01, (len(classes), X.shape[1]))
    b = random.normal(0, 0.01, len(classes))
    return np.c_[X, np.ones(len(X))], (y == classes[:, None]).astype(float), np.c_[w, b]


def perceptron(X, y, eta, epochs, weights):
    """The weights after every row, (epochs, rows, units, features + 1), and the updates."""
    X, targets, units = problems(X, y)
    trail, updates = np.empty((epochs, len(X), *units.shape)), np.zeros(epochs)
    for unit, (target, w) in enumerate(zip(targets, units, strict=True)):
        for epoch in range(epochs):
            for row, x in enumerate(X):
                step = eta * weights[row] * (target[row] - (w @ x >= 0))
                w += step * x
                updates[epoch] += step != 0
                trail[epoch, row, unit] = w
    return trail, updates


def adaline(X, y, eta, epochs, batch_size, weights):
    """The last weights, (units, features + 1), and each epoch's loss."""
    X, targets, units = problems(X, y)
    losses = np.zeros(epochs)
    for target, w in zip(targets, units, strict=True):
        for epoch in range(epochs):
            for start in range(0, len(X), batch_size):
                batch = slice(start, start + batch_size)
                error = target[batch] - X[batch] @ w
                losses[epoch] += weights[batch] @ error**2
                w += eta * X[batch].T @ (weights[batch] * error) / len(error)
    return units, losses / (2 * weights.sum() * len(units))


def units_of(model):
    """A fitted model's w and b in the form above."""
    return np.c_[np.atleast_2d(model.w_), np.atleast_1d(model.b_)]
