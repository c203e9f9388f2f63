"""Finding the level of a category that a cell stands for, however the cell is written."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property

from dendrum.schema.cell_formats import NO_LABEL, fold, tidy
from dendrum.schema.cells import Level, to_level
from dendrum.schema.times import parse_time
from dendrum.schema.vectors import Factor

# What `LevelFinder.find` returns in the place of a code.
NO_LEVEL, UNSEEN = -1, -2

_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]*)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class LevelFinder:
    """The codes of a category's levels.

    A cell that is not exactly a level is missing if it is one of the ``missing`` words. Otherwise
    it stands for the only level with the same `level_key`, so that the integer 20 finds "020".
    With ``exact``, every cell that is not exactly a level is unseen. ``gap`` and ``unseen`` are
    the numbers that those two kinds of cell are encoded as.
    """

    def __init__(
        self,
        levels: Sequence[Level],
        missing: Collection[str] = NO_LABEL,
        *,
        exact: bool = False,
        gap: int | None = None,
        unseen: int | None = None,
    ) -> None:
        self.gap = math.nan if gap is None else gap
        self.unseen = math.nan if unseen is None else unseen
        self.codes = {level: code for code, level in enumerate(levels)}
        self._missing, self._exact = missing, exact

    def find(self, cell: object) -> int:
        """A cell's code, or `NO_LEVEL` if it is missing, or `UNSEEN`."""
        level = cell if type(cell) is str else to_level(cell)
        if level is None:
            return NO_LEVEL
        code = self.codes.get(level, UNSEEN)
        if code != UNSEEN or self._exact:
            return code
        if not isinstance(level, str) and self._is_blurred(cell, level):
            return UNSEEN
        text = tidy(str(level))
        if text and text in self._by_text:
            return self._by_text[text]
        if text in self._missing:
            return NO_LEVEL
        return self._by_key.get(level_key(level), UNSEEN) if self.codes else UNSEEN

    def _is_blurred(self, cell: object, level: Level) -> bool:
        """Whether a number may have been read from any of several codes, such as 1.1 and 1.10."""
        is_rounded = isinstance(cell, float) and abs(cell) > 2**53
        return is_rounded or self._by_key.get(level_key(level)) == UNSEEN

    @cached_property
    def _by_text(self) -> dict[str, int]:
        # Text comes last, so the cell "1" prefers the level "1" to the level 1.
        pairs = sorted(self.codes.items(), key=lambda pair: isinstance(pair[0], str))
        return {tidy(str(level)): code for level, code in pairs}

    @cached_property
    def _by_key(self) -> dict[Hashable, int]:
        found: dict[Hashable, int] = {}
        for level, code in self.codes.items():
            key = level_key(level)
            found[key] = UNSEEN if key in found else code
        return found


def level_key(level: Level) -> Hashable:
    """What "Yes", "yes" and "yes." have in common, or 7, "07" and "7.0", or True and "TRUE"."""
    if not isinstance(level, str):
        return Decimal(repr(level)) if isinstance(level, float) else level
    text = fold(level)
    if _NUMBER.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if _ISO_DATE.match(text):
        with suppress(ValueError):
            return to_level(datetime.fromisoformat(text.upper()))
    if text.count(":") == 2 and not math.isnan(seconds := parse_time(text)):
        return level_key(seconds)
    text = text.removesuffix(".")
    return {"true": True, "false": False}.get(text, text)


def without_case_variants(factor: Factor, levels: tuple[Level, ...]) -> tuple[Level, ...]:
    """A category's levels, with only the commonest of words such as "Yes", "yes" and "YES"."""
    words = [level for level in levels if isinstance(level, str)]
    # Nearly every category is settled by this, which takes far less time than `level_key`.
    bare = "".join("\0".join(words).casefold().replace(".", "").split()).split("\0")
    if len(set(bare)) == len(bare):
        return levels
    counts = Counter[Level | None]()
    for cell, count in zip(factor.values, factor.counts().tolist(), strict=True):
        counts[to_level(cell)] += count
    alike = defaultdict(list)
    for word in sorted(words, key=lambda word: -counts[word]):
        alike[level_key(word)].append(word)
    are_initials = set(alike) in ({"y", "n"}, {"m", "f"}, {"t", "f"})
    groups = [group for group in alike.values() if are_initials or _are_one_word(group)]
    variants = {word for group in groups for word in group[1:]}
    return tuple(level for level in levels if level not in variants)


def _are_one_word(variants: list[str]) -> bool:
    """Whether case can't be what tells them apart, as it does in Aa and aa, or in AaBb and aabb."""
    if len(set(map(tidy, variants))) == 1:
        return True
    word = fold(variants[0]).removesuffix(".")
    letters = set(filter(str.isalpha, word))
    is_code = len(letters) < 3 or re.fullmatch(r"(?:([a-z])\1)+", word)
    are_usual = all(one.islower() or one.isupper() or one.istitle() for one in variants)
    is_name = len(word) > 4 and (" " in word or not re.search(r"\d", word))
    return word in ("no", "ok", "off") or (not is_code and (are_usual or is_name))
