"""The scores of a column of free text, which the forests learn from in place of its words.

With more words than rows, a ridge regression fits its training rows far better than new ones. So
a training row is always scored by a ridge that was fitted without its fold.
"""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dendrum._arrays import Floats, Ints, Longs
from dendrum.model.kinds.auto.vocabulary import Texts, Vocabulary, show_words
from dendrum.model.stored.fields import Fields, PerRow, State, require, within
from dendrum.schema.matrices import Matrix


class TextRidge(NamedTuple):
    """How to score the text column ``feature``.

    Attributes
    ----------
    codes
        The class that each score is for. A regression, or two classes, have a single score.
    coefficients
        Words by scores, and then a row of intercepts.
    fold_coefficients
        The same as fitted without each fold. A file leaves them out, since they are large and
        `dendrum.estimators.auto.held_out.replay_auto` can learn them again.
    """

    feature: int
    vocabulary: Vocabulary
    codes: Longs
    coefficients: Floats
    fold_coefficients: Floats | None = None

    def scores(self, words: sparse.csr_array, folds: Ints | None = None) -> Floats:
        """The scores of texts that the vocabulary has weighed. Training rows pass their folds."""
        if folds is None:
            return words @ self.coefficients[:-1] + self.coefficients[-1]
        assert self.fold_coefficients is not None
        scores = np.empty((len(folds), len(self.codes)))
        for fold, coefficients in enumerate(self.fold_coefficients):
            scores[folds == fold] = words[folds == fold] @ coefficients[:-1] + coefficients[-1]
        return scores

    def effects(self, code: int) -> Floats:
        """How far each word moves a text towards a class. A regression's target has the code 0."""
        if code in self.codes:
            return self.coefficients[:-1, self.codes.tolist().index(code)]
        # A class with no score of its own gets what the others lose.
        return -self.coefficients[:-1].sum(axis=1)

    def words_behind(self, text: str | None, code: int, push: float, n: int) -> list[str]:
        """The words of a text that do most for its ``push`` towards a class, or away from it."""
        row = self.vocabulary.weigh([text])
        words = [self.vocabulary.words[place] for place in row.indices]
        return list(
            show_words(words, np.sign(push) * row.data * self.effects(code)[row.indices], n)
        )


def with_checksums(matrix: Matrix, texts: Mapping[int, Texts]) -> Matrix:
    """A table with each text's checksum in its column, so that unlike rows are never equal."""
    if not texts:
        return matrix
    table = np.array(matrix, np.float64)
    for feature, own in texts.items():
        table[:, feature] = [zlib.crc32((text or "").encode(errors="replace")) for text in own]
    return table


def with_texts(matrix: Matrix, texts: Mapping[int, Texts], scores: Mapping[int, Floats]) -> Matrix:
    """A table with each text's length in its own column, and its scores after all the others.

    Where a text is missing or empty, so are they.
    """
    if not texts:
        return matrix
    table = np.array(matrix, np.float64)
    for feature, own in texts.items():
        table[:, feature] = [len(text) if text else np.nan for text in own]
    blocks = (np.where(np.isnan(table[:, [at]]), np.nan, own) for at, own in scores.items())
    return np.hstack([table, *blocks])


def describe_text(ridge: TextRidge) -> State:
    """One of the entries of "texts"."""
    return {
        "feature": ridge.feature,
        "words": list(ridge.vocabulary.words),
        "idf": ridge.vocabulary.idf.astype(np.float32),
        "codes": ridge.codes.astype(np.int32),
        "coefficients": ridge.coefficients.astype(np.float32),
        "fold_coefficients": PerRow(ridge.fold_coefficients),
    }


def restore_text(fields: Fields, n_classes: int) -> TextRidge:
    """The reverse of `describe_text`."""
    words, codes = fields.list("words", str), fields.indices("codes", max(n_classes, 1), None)
    idf = fields.array("idf", np.float32, len(words)).astype(np.float64)
    coefficients = fields.array("coefficients", np.float32, len(words) + 1, len(codes))
    require(len(codes) and len(set(words)) == len(words), "a text has no score, or repeats a word")
    require(within(idf, 1, 100) and np.isfinite(coefficients).all(), "a word's weight is invalid")
    vocabulary, feature = Vocabulary(words, idf), fields.integer("feature")
    arrays = codes.astype(np.int64), coefficients.astype(np.float64)
    return TextRidge(feature, vocabulary, *arrays, fields.per_row("fold_coefficients"))
