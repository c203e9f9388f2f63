"""What the command line would say of a file."""

import re
from contextlib import contextmanager

import pytest

from dendrum.cli.wording import word


def notes(table):
    return [word(notice) for notice in table.notices]


@contextmanager
def refused(match):
    with pytest.raises(ValueError, match=r".") as caught:
        yield caught
    assert re.search(match, word(caught.value)), word(caught.value)
