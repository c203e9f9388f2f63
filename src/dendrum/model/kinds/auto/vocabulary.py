"""How AutoForest reads free text: as its words, weighted by TF-IDF.

word
    A run of letters and digits, any other sign that is no space, or two of those in a row. In a
    script that has no spaces each character stands alone, so its pairs do the work of words.
    A long number also counts as its shape, such as ``#####``, since no two phone numbers are alike.
"""

import re
import unicodedata
from collections.abc import Sequence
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
_TOKEN = re.compile(f"(?:[^\\W{_UNSPACED}]|[{_MARKS}])+|\\S")
_NEEDLESS_SPACE = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_LONG_NUMBER = 4


def find_words(text: str) -> set[str]:
    """The words of a text. A saved model depends on this, so it may never change."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    shapes = ("#" * len(one) for one in tokens if one.isdigit() and len(one) >= _LONG_NUMBER)
    return {*tokens, *map(" ".join, pairwise(tokens)), *shapes}


def show_words(words: Sequence[str], sizes: Floats, n: int) -> dict[str, float]:
    """The ``n`` words with the largest sizes above 0, written for people to read.

    Punctuation is passed over, since it explains little.
    """
    shown: dict[str, float] = {}
    for place in np.argsort(-sizes, kind="stable").tolist():
        word = words[place]
        if len(shown) == n or sizes[place] <= 0:
            break
        if word.startswith("#" * _LONG_NUMBER):
            shown[f"({len(word)} digits)"] = float(sizes[place])
        elif not any(unicodedata.category(token[0]).startswith("P") for token in word.split(" ")):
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
        """TF-IDF as rows by words. A word counts once in a text, and each row has a length of 1."""
        found: list[int] = []
        places, starts = self._places, [0]
        for text in texts:
            # In order, so that a row's sums have the same bits in every process.
            found += sorted(map(places.__getitem__, places.keys() & find_words(text or "")))
            starts.append(len(found))
        columns, rows = np.array(found, np.int64), np.repeat(np.arange(len(texts)), np.diff(starts))
        values = self.idf[columns]
        values /= np.sqrt(np.bincount(rows, values * values))[rows]
        return sparse.csr_array((values, columns, starts), shape=(len(texts), len(self.words)))
