"""Parsers whose errors are one helpful line, and the types of the flags' values."""

import argparse
import difflib
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any, NoReturn

from dendrum.cli.terminal import complain


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        """Say what is wrong, and where the help is."""
        complain(f"{message[0].upper()}{message[1:].rstrip('.')}. See `{self.prog} --help`.")
        self.exit(2)


class CommandParser(Parser):
    """The parser of one command. It knows its own flags, so it can suggest the nearest."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse an unknown flag first, which argparse would blame on a missing argument."""
        known = [flag for action in self._actions for flag in action.option_strings]
        for word in takewhile(lambda word: word != "--", args):
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag[2:3].isalpha() and flag not in known:
                nearest = difflib.get_close_matches(flag, known, n=1)
                hint = f" (did you mean {nearest[0]}?)" if nearest else ""
                self.error(f"there is no flag {flag}{hint}")
        return super().parse_known_args(args, namespace)


def checked(convert: Callable[[str], Any], is_valid: Callable[[Any], bool], expected: str) -> Any:
    """The type of a flag whose value must pass a test, and otherwise gets what was ``expected``."""

    def read(text: str) -> Any:
        with suppress(ValueError):
            if is_valid(value := convert(text)):
                return value
        raise argparse.ArgumentTypeError(f"must be {expected}, not {text!r}")

    return read


def at_least(least: int) -> Any:
    """The type of a flag that takes a count."""
    return checked(int, lambda number: number >= least, f"a whole number of at least {least}")


def read_numbers(text: str) -> list[float]:
    """Numbers between commas."""
    return list(map(float, text.split(",")))


def number_or_word(text: str) -> int | float | str:
    """A parameter as Python would take it. The model says what is wrong with it."""
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return text
