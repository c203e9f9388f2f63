import pytest
from matplotlib.figure import Figure

from dendrum.plot import _style


def width(text, **options):
    return Figure().text(0, 0, text, **options).get_window_extent().width


@pytest.mark.parametrize("text", ["$1 to $2", r"$\frac{$", r"a\$b$", "$", "x_1^2"])
def test_plain_text_is_drawn_as_it_is(text):
    assert width(_style.plain(text)) == width(text, parse_math=False)


def test_plain_text_is_one_short_line():
    assert _style.plain("a\nb\x1b") == "a b "
    assert _style.plain("start" + "-" * 99 + "end", width=9) == "start…end"


def test_many_classes_each_have_their_own_look():
    assert len({_style.color(index) for index in range(100)}) == 100
    assert len({_style.marker(index) for index in range(10)}) == 10
