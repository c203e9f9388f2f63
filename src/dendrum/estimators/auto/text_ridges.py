"""Learning each text column: its vocabulary, and ridge regressions on the TF-IDF of its words."""

from collections import Counter, defaultdict
from functools import partial
from itertools import compress, count

import numpy as np
from scipy import sparse

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._threads import ordered_map
from dendrum.estimators.auto.adding import Features, learn_added_columns
from dendrum.estimators.auto.amounts import standardize
from dendrum.estimators.auto.ridges import Rows
from dendrum.estimators.auto.training import Training
from dendrum.estimators.auto.votes import class_indicators
from dendrum.model.kinds.auto.added_columns import N_FOLDS
from dendrum.model.kinds.auto.text import TextRidge, with_texts
from dendrum.model.kinds.auto.vocabulary import Texts, Vocabulary, mark_words
from dendrum.schema.matrices import Matrix

# The vocabulary is stored with the model, so it holds no word of fewer texts than this. Copies of
# a text count once, unless they are so many that it is nobody's own.
_LEAST_TEXTS, _MANY_COPIES = 3, 10
_MOST_WORDS = 2**16
_PENALTY = 2.0
# Of many distinct targets, this few at either end count as the next one.
_MANY_VALUES, _VALUES_PER_OUTLIER = 20, 200
_MOST_STEPS, _LEAST_GAIN = 30, 1e-3


def learn_texts(
    training: Training, folds: Ints, n_threads: int
) -> tuple[tuple[TextRidge, ...], Matrix]:
    """The ridges of each text column, and the training table with their held-out scores.

    The words of a text learn only what the columns without text leave unexplained.
    """
    data, texts = training.data, training.texts
    if not texts:
        return (), data.matrix
    codes, targets = _ridge_targets(training)
    rows = Rows(targets, training.weights, folds)
    others = learn_added_columns(Features.of(data.matrix, data.schema), rows)
    known = others.values(data.matrix, folds) if others.n_columns else np.zeros(targets.shape)
    ridges, scores = [], {}
    for feature, cells in texts.items():
        vocabulary, words = learn_vocabulary(cells, rows.weights > 0)
        has_text = np.array([bool(cell) for cell in cells])
        fits = _fit_text(words, rows._replace(weights=rows.weights * has_text), known, n_threads)
        ridges.append(TextRidge(feature, vocabulary, codes, fits[-1].astype(np.float64), fits[:-1]))
        scores[feature] = ridges[-1].scores(words, folds)
    return tuple(ridges), with_texts(data.matrix, texts, scores)


def learn_vocabulary(texts: Texts, kept: Bools) -> tuple[Vocabulary, sparse.csr_array]:
    """The commonest words that several of the ``kept`` texts share, and each text's weights."""
    places: dict[str, int] = defaultdict(count().__next__)
    marks = mark_words(texts, partial(map, places.__getitem__))
    copies = Counter(compress(texts, kept))
    votes = {text: n if n >= _MANY_COPIES else 1 for text, n in copies.items()}
    # The first of some copies casts the votes of them all.
    voters = [
        votes.pop(text, 0) if is_kept else 0 for text, is_kept in zip(texts, kept, strict=True)
    ]
    counts = dict(zip(places, (np.array(voters) @ marks).tolist(), strict=True))
    shared = sorted(word for word, n in counts.items() if n >= _LEAST_TEXTS)
    words = sorted(sorted(shared, key=counts.__getitem__, reverse=True)[:_MOST_WORDS])
    idf = 1 + np.log(kept.sum() / np.array([counts[word] for word in words]))
    # A model file has single precision for these.
    vocabulary = Vocabulary(words, idf.astype(np.float32).astype(np.float64))
    return vocabulary, vocabulary.tf_idf(marks[:, [places[word] for word in words]])


def _ridge_targets(training: Training) -> tuple[Longs, Floats]:
    """The classes that get a score, and the target of each score."""
    if training.data.classes:
        return class_indicators(training.data)
    targets, weights = training.data.targets, training.weights
    # The forests give the scores their scale, so the words lose nothing if outliers are clipped.
    values = np.unique(targets[weights > 0])
    n_cut = len(values) // _VALUES_PER_OUTLIER + (len(values) >= _MANY_VALUES)
    usual = np.clip(targets, values[n_cut], values[-1 - n_cut])
    return np.zeros(1, np.int64), standardize(usual, weights)[0]


def _fit_text(words: sparse.csr_array, rows: Rows, known: Floats, n_threads: int) -> Floats:
    """Coefficients without each fold and then with all, as `TextRidge` has them."""
    weights = rows.weights / (rows.weights[rows.weights > 0].mean() if rows.weights.any() else 1)
    by_fold = weights[:, None] * (rows.folds[:, None] != np.arange(N_FOLDS + 1))

    def fit(column: int) -> Floats:
        coefficients = _fit_words(words, rows.targets[:, [column]], known[:, [column]], by_fold)
        means = _ratio((by_fold * (words @ coefficients)).sum(axis=0), by_fold.sum(axis=0))
        return np.vstack([coefficients, -means]).T.astype(np.float32)

    return np.dstack(list(ordered_map(fit, range(rows.targets.shape[1]), n_threads)))


def _fit_words(words: sparse.csr_array, target: Floats, known: Floats, weights: Floats) -> Floats:
    """A ridge's coefficients for each column of ``weights``, by conjugate gradients.

    Stopping early shrinks them as a larger penalty would. So the steps end once they no longer help
    the rows that each fit leaves out, and no penalty needs to be searched for.
    """
    is_held_out = weights[:, -1:] - weights

    def centre(values: Floats) -> Floats:
        return values - _ratio((weights * values).sum(axis=0), weights.sum(axis=0))

    known = centre(known)

    def beyond_known(values: Floats) -> Floats:
        """What an intercept and a multiple of ``known`` leave of the values, in each fit."""
        slopes = _ratio((weights * known * values).sum(axis=0), (weights * known**2).sum(axis=0))
        return centre(values) - slopes * known

    errors = beyond_known(target)
    direction = gradient = words.T @ (weights * errors)
    coefficients, loss = np.zeros(gradient.shape), np.inf
    for _ in range(_MOST_STEPS):
        change = beyond_known(words @ direction)
        bend = words.T @ (weights * change) + _PENALTY * direction
        size = np.square(gradient).sum(axis=0)
        step = _ratio(size, (direction * bend).sum(axis=0))
        errors = errors - step * change
        before, loss = loss, (is_held_out * errors**2).sum()
        if loss >= (1 - _LEAST_GAIN) * before:
            break
        coefficients += step * direction
        gradient = gradient - step * bend
        direction = gradient + _ratio(np.square(gradient).sum(axis=0), size) * direction
    return coefficients


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)
