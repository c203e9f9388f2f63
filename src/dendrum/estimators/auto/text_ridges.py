"""Learning each text column: its vocabulary, and ridge regressions on the TF-IDF of its words."""

from collections import Counter
from itertools import compress

import numpy as np
from scipy import sparse

from dendrum._arrays import Floats, Ints, Longs
from dendrum._threads import ordered_map
from dendrum.estimators.auto.adding import Features, learn_added_columns
from dendrum.estimators.auto.amounts import standardize
from dendrum.estimators.auto.ridges import Rows
from dendrum.estimators.auto.training import Training
from dendrum.estimators.auto.votes import class_indicators
from dendrum.model.kinds.auto.added_columns import N_FOLDS
from dendrum.model.kinds.auto.text import TextRidge, with_texts
from dendrum.model.kinds.auto.vocabulary import Texts, Vocabulary, find_words

# The vocabulary is stored with the model, so it holds no word of fewer texts than this. Copies of
# a text count once, unless they are so many that it is nobody's own.
_LEAST_TEXTS, _MANY_COPIES = 3, 10
_MOST_WORDS = 2**16
_PENALTY = 1.0
# Of many distinct targets, this few at either end count as the next one.
_MANY_VALUES, _VALUES_PER_OUTLIER = 20, 200
_MOST_STEPS, _LEAST_GAIN = 30, 1e-3


def learn_texts(training: Training, folds: Ints, n_threads: int) -> tuple[TextRidge, ...]:
    """The ridges of each text column. Its words learn only what the other columns leave."""
    if not training.texts:
        return ()
    data, (codes, targets) = training.data, _ridge_targets(training)
    rows, table = (
        Rows(targets, training.weights, folds),
        with_texts(data.matrix, training.texts, ()),
    )
    others = learn_added_columns(Features.of(table, data.schema), rows)
    known = others.values(table, folds) if others.n_columns else np.zeros(targets.shape)
    ridges = []
    for feature, texts in training.texts.items():
        vocabulary, fits = _fit_text(texts, rows, known, n_threads)
        ridges.append(TextRidge(feature, vocabulary, codes, fits[-1].astype(np.float64), fits[:-1]))
    return tuple(ridges)


def learn_vocabulary(texts: Texts) -> Vocabulary:
    """The commonest words that several of the texts share."""
    counts: Counter[str] = Counter()
    for text, copies in Counter(filter(None, texts)).items():
        words = find_words(text)
        counts.update(words if copies < _MANY_COPIES else dict.fromkeys(words, copies))
    shared = sorted(word for word, count in counts.items() if count >= _LEAST_TEXTS)
    words = sorted(sorted(shared, key=counts.__getitem__, reverse=True)[:_MOST_WORDS])
    idf = 1 + np.log(len(texts) / np.array([counts[word] for word in words]))
    # A model file has single precision for these.
    return Vocabulary(words, idf.astype(np.float32).astype(np.float64))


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


def _fit_text(texts: Texts, rows: Rows, known: Floats, n_threads: int) -> tuple[Vocabulary, Floats]:
    """A vocabulary, and coefficients without each fold and then with all, as in `TextRidge`."""
    vocabulary = learn_vocabulary(list(compress(texts, rows.weights > 0)))
    words = vocabulary.weigh(texts)
    weights = rows.weights * np.array([bool(text) for text in texts])
    weights /= weights[weights > 0].mean() if weights.any() else 1.0
    by_fold = weights[:, None] * (rows.folds[:, None] != np.arange(N_FOLDS + 1))

    def fit(column: int) -> Floats:
        coefficients = _fit_words(words, rows.targets[:, [column]], known[:, [column]], by_fold)
        means = _ratio((by_fold * (words @ coefficients)).sum(axis=0), by_fold.sum(axis=0))
        return np.vstack([coefficients, -means]).T.astype(np.float32)

    return vocabulary, np.dstack(list(ordered_map(fit, range(rows.targets.shape[1]), n_threads)))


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
