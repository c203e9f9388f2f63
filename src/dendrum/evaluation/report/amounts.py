"""How large a regression's errors are, and whether expected counts come true."""

from typing import Any, NamedTuple

import numpy as np

from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.intervals import find_coverages
from dendrum.evaluation.report.charts import Chart, number_axis, share_axis
from dendrum.evaluation.tasks.base import Estimate
from dendrum.evaluation.tasks.regression import ACTUAL_TO_EXPECTED, MAE, Rates, Regression

_MOST_DOTS = 1500
# A band of rates should expect about this many events, or its dot would show nothing but luck.
_BAND_EVENTS = 30


class Residuals(NamedTuple):
    """Charts of a regression's errors, the sizes that half and 90% stay within, and their mean.

    The ``bias`` is 0 if it is too small to speak of.
    """

    scatter: Chart
    histogram: Chart
    n_dots: int
    median: float
    ninth_decile: float
    bias: float


class Band(NamedTuple):
    """Rows of like predicted rates: their exposure, and their counts as expected and as seen."""

    exposure: float
    expected: float
    actual: float
    ratio: Estimate


def findings(evaluation: Evaluation, random: np.random.Generator) -> dict[str, Any]:
    """What the page on a regression needs."""
    rows = evaluation.predictions
    assert isinstance(rows, Regression)
    return {"residuals": residuals(rows, random), "coverages": find_coverages(evaluation, random)}


def residuals(rows: Regression, random: np.random.Generator) -> Residuals:
    """Actual against predicted values, and the spread of the errors."""
    dots = rows.take(random.permutation(len(rows))[:_MOST_DOTS])
    axis = number_axis("Predicted", np.r_[dots.predicted, dots.targets])
    scatter = Chart(axis, axis._replace(title="Actual")).draw("cloud", dots.predicted, dots.targets)
    scatter.draw("guide", [axis.low, axis.high], [axis.low, axis.high])

    errors, weights = rows.residuals, rows.weights
    median, ninth_decile, reach = np.quantile(
        abs(errors), [0.5, 0.9, 0.98], weights=weights, method="inverted_cdf"
    )
    x = number_axis("Predicted minus actual", [-reach, reach])
    n_bins = 31 if len(errors) >= 500 else 15
    heights, edges = np.histogram(errors, n_bins, (x.low, x.high), weights=weights / weights.sum())
    histogram = Chart(x, share_axis("Share of rows", np.r_[0, heights]))
    histogram.draw("area", edges.repeat(2), np.r_[0, heights.repeat(2), 0])
    histogram.draw("guide", [0, 0], [0, histogram.y.high])
    bias = rows.mean(errors) if abs(rows.mean(errors)) > MAE(rows) / 10 else 0.0
    return Residuals(scatter, histogram, len(dots), median, ninth_decile, bias)


def rate_findings(evaluation: Evaluation, _: np.random.Generator) -> dict[str, Any]:
    """What the page on rates needs: actual against expected, in bands of like exposure."""
    rows = evaluation.predictions
    assert isinstance(rows, Rates)
    n_bands = int(np.clip(rows.counts.sum() // _BAND_EVENTS, 2, 10))
    shares = np.arange(1, n_bands) / n_bands
    edges = np.quantile(rows.predicted, shares, weights=rows.weights, method="inverted_cdf")
    codes = np.searchsorted(edges, rows.predicted)
    bands = [_band(rows.take(codes == code)) for code in np.unique(codes)]
    expected, actual = np.array([(one.expected, one.actual) for one in bands]).T
    rates = np.array([expected, actual]) / [one.exposure for one in bands]
    axis = number_axis("Expected rate", np.r_[0, rates.ravel()])
    chart = Chart(axis, axis._replace(title="Actual rate"))
    chart.draw("guide", [axis.low, axis.high], [axis.low, axis.high]).draw("line dots", *rates)
    # Of ten bands, one may miss by luck.
    n_off = sum(not one.ratio.low <= 1 <= one.ratio.high for one in bands)
    return {"bands": bands, "rate_chart": chart, "rates_hold": n_off <= 1 + len(bands) // 10}


def _band(rows: Rates) -> Band:
    expected, actual = float(rows.weights @ rows.predicted), float(rows.weights @ rows.targets)
    return Band(float(rows.weights.sum()), expected, actual, rows.estimate(ACTUAL_TO_EXPECTED))
