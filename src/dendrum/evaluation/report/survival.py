"""The report on a survival forest."""

from typing import Any

import numpy as np

from dendrum.evaluation.cautions import Caution
from dendrum.evaluation.report.charts import Chart, number_axis, share_axis
from dendrum.evaluation.report.page import render_page
from dendrum.evaluation.survival import SurvivalStudy
from dendrum.inspection import oob_importance

# The least C for each headline.
_GRADES = (
    (0.8, "good", "The model ranks risks very well."),
    (0.7, "good", "The model ranks risks well."),
    (0.6, "good", "The model ranks risks clearly better than chance."),
    (0.0, "fair", "The model ranks risks only a little better than chance."),
)
# Green, blue and orange, from the lowest risk to the highest.
_COLORS = (2, 0, 1)
_MOST_STEPS, _MOST_COLUMNS = 200, 12


def render_survival_report(study: SurvivalStudy, cautions: list[Caution]) -> str:
    """The page for a fitted survival forest. The same data and seed give the same page."""
    tone, headline = _grade(study, cautions)
    findings = {"tone": tone, "headline": headline, "chart": _chart(study), "colors": _COLORS}
    return render_page("survival.html", study, cautions, findings | {"columns": _columns(study)})


def _grade(study: SurvivalStudy, cautions: list[Caution]) -> tuple[str, str]:
    if study.interval[0] <= 0.5:
        return "poor", "The model is not clearly better than chance."
    if any(caution.serious for caution in cautions):
        return "fair", "This score may be too good to be true."
    return next((tone, headline) for least, tone, headline in _GRADES if study.score >= least)


def _chart(study: SurvivalStudy) -> Chart:
    """The Kaplan-Meier curve of each group of risks."""
    lowest = min(group.curve.y[-1] for group in study.risk_groups)
    time_axis = number_axis(study.dataset.target.name, [0, study.outcomes.time.max()])
    chart = Chart(time_axis, share_axis("Still without the event", [min(lowest, 0.9), 1]))
    for color, group in zip(_COLORS, study.risk_groups, strict=False):
        times = group.curve.x
        if len(times) > _MOST_STEPS:
            times = np.linspace(times[0], times[-1], _MOST_STEPS)
        heights = np.r_[1, group.curve(times)].repeat(2)[:-1]
        chart.draw("line", np.r_[0, times.repeat(2)], heights, color)
    return chart


def _columns(study: SurvivalStudy) -> list[dict[str, Any]]:
    """The most important columns, each with its share and whether it is clear of luck."""
    dataset, y = study.dataset, np.column_stack(study.outcomes)
    labels = {"sample_weight": dataset.weights, "groups": dataset.groups}
    found = oob_importance(study.model, dataset.X, y, **labels)
    falls = np.maximum(found.importances_mean, 0)
    # The trees share their rows, so more of them can't make a fall much surer than a few do.
    is_clear = falls > 2 * found.importances_std / np.sqrt(min(found.importances.shape[1], 25))
    shares = falls / (falls.sum() or 1)
    return [
        {"name": found.feature_names[at], "share": shares[at], "is_clear": is_clear[at]}
        for at in np.argsort(-falls, kind="stable")[:_MOST_COLUMNS]
    ]
