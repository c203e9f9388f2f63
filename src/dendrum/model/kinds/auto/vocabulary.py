"""How AutoForest reads free text: as its words, weighted by TF-IDF.

word
    A run of letters and digits, any other sign that is no space, or two of those in a row. In a
    script that has no spaces each character stands alone, so its pairs do the work of words.
    A long word also counts as its stem, such as ``deli-``, which its other forms share. A run of
    digits also counts as its shape, such as ``#####``, since no two phone numbers are alike.
"""

import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from dendrum._arrays import Floats

Texts = Sequence[str | None]

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Accents, and the vowel signs of Hebrew, Arabic and India's scripts, are no letters to `re`.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_CONTRACTION = r"'[a-z]{1,2}\b"
_TOKEN = re.compile(f"(?:[^\\W{_UNSPACED}]|[{_MARKS}])+(?:{_CONTRACTION})?|\\S")
_NEEDLESS_SPACE = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_DIGITS = re.compile(r"\d{2,}")
_STEM = 4


def find_words(text: str) -> set[str]:
    """The words of a text. A saved model depends on this, so it may never change."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    tokens = _TOKEN.findall(text)
    stems = [token[:_STEM] + "-" for token in tokens if len(token) > _STEM]
    shapes = ["#" * len(digits) for digits in _DIGITS.findall(text)]
    return {*tokens, *map(" ".join, pairwise(tokens)), *stems, *shapes}


def mark_words(texts: Texts, look_up: Callable[[set[str]], Iterable[int]]) -> sparse.csr_array:
    """Rows by words, with 1 where a text has a word. ``look_up`` gives the words' columns."""
    columns, starts = array("q"), [0]
    for text in texts:
        columns.extend(look_up(find_words(text or "")))
        starts.append(len(columns))
    shape = len(texts), max(columns, default=-1) + 1
    return sparse.csr_array((np.ones(len(columns)), np.array(columns), starts), shape)


def show_words(words: Sequence[str], sizes: Floats, n: int) -> dict[str, float]:
    """The ``n`` words with the largest sizes above 0, written for people to read.

    Punctuation, stems and all but the first shape are passed over, since they explain little.
    """
    shown: dict[str, float] = {}
    has_shape = False
    for place in np.argsort(-sizes, kind="stable").tolist():
        word = words[place]
        if len(shown) == n or sizes[place] <= 0:
            break
        if word.startswith("##"):
            if not has_shape:
                shown[f"({len(word)} digits)"], has_shape = float(sizes[place]), True
        elif not any(unicodedata.category(token[-1]).startswith("P") for token in word.split(" ")):
            shown[_NEEDLESS_SPACE.sub("", word)] = float(sizes[place])
    return shown


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The words that several training rows share, and each one's inverse document frequency."""

    words: Sequence[str]
    idf: Floats

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    def weigh(self, texts: Texts) -> sparse.csr_array:
        """The `tf_idf` of some texts."""
        places = self._places
        marks = mark_words(texts, lambda words: map(places.__getitem__, places.keys() & words))
        marks.resize(len(texts), len(self.words))
        return self.tf_idf(marks)

    def tf_idf(self, marks: sparse.csr_array) -> sparse.csr_array:
        """The weights of the words that are marked. Each row has a length of 1."""
        # In order, so that a row's sums have the same bits in every process.
        words = marks.sorted_indices()
        rows = np.repeat(np.arange(words.shape[0]), np.diff(words.indptr))
        idf = self.idf[words.indices]
        words.data = idf / np.sqrt(np.bincount(rows, idf * idf))[rows]
        return words
