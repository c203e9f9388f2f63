"""The gain from treating only the rows that a causal forest ranks highest."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dendrum._parameters import check_flag
from dendrum.estimators.causal.forest import CausalForest
from dendrum.model.holder import record_of
from dendrum.model.kinds.causal.findings import SHARES
from dendrum.plot import _style


def targeting(
    model: CausalForest, *, lower_is_better: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the gain from treating the top share of the rows, with its 95% band.

    The training rows are ranked by their out-of-bag effects, and the gain is what their outcomes
    show, as a mean over all the rows. Where the band is above the straight line, choosing by the
    forest beats choosing at random.

    Parameters
    ----------
    model : CausalForest
        A fitted forest.
    lower_is_better : bool, default=False
        Whether a fall in the outcome is the gain, as for a cost. The lowest effects then go first.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> from dendrum import CausalForest, plot
    >>> random = np.random.default_rng(0)
    >>> X, treatment = random.normal(size=(500, 2)), random.integers(2, size=500)
    >>> forest = CausalForest(100, random_state=0).fit(X, treatment * X[:, 0], treatment)
    >>> plot.targeting(forest).get_xlabel()
    'Share of the rows treated, from the highest effect'
    """
    if not isinstance(model, CausalForest):
        raise TypeError(f"Pass a CausalForest, not a {type(model).__name__}.")
    record, falls = record_of(model), check_flag("lower_is_better", lower_is_better)
    gains, margins = record.findings.targeting.curve(falls)
    ax = _style.axes(ax)
    ax.axhline(0, color="black", linewidth=0.6)
    band = ax.fill_between(SHARES, gains - margins, gains + margins, color=_style.BLUE, alpha=0.18)
    band.set_linewidth(0)
    [ranked] = ax.plot(SHARES, gains, color=_style.BLUE)
    [random] = ax.plot(SHARES, SHARES * gains[-1], color=_style.GREY, linestyle="--")
    _style.legend(ax, [ranked, band, random], ["By the forest", "95% band", "At random"])
    given = "treated" if record.arms else "given one more unit"
    ax.set_xlabel(f"Share of the rows {given}, from the {'lowest' if falls else 'highest'} effect")
    ax.set(ylabel=f"{'Fall' if falls else 'Gain'} in the mean outcome", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax
