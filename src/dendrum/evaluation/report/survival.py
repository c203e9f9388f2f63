"""What happened to the rows of low and of high risk, and by which cause."""

from typing import Any

import numpy as np

from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.report.charts import Chart, number_axis, share_axis
from dendrum.evaluation.tasks.survival import Survival
from dendrum.model.curves import StepFunction

# Green, blue and orange, from the lowest risk to the highest.
_COLORS = (2, 0, 1)
_MOST_STEPS, _MOST_CAUSES = 200, 6


def findings(evaluation: Evaluation, _: np.random.Generator) -> dict[str, Any]:
    """The Kaplan-Meier curve of each group of risks, and the incidence of each competing cause."""
    rows = evaluation.predictions
    assert isinstance(rows, Survival)
    lowest = min(group.curve.y[-1] for group in rows.risk_groups)
    highest = max((cause.curve.y[-1] for cause in rows.incidences), default=0)
    time_axis = number_axis(evaluation.data.origin.roles["target"], [0, rows.targets.max()])
    title = f"Still without {rows.event_in_words}"
    chart = Chart(time_axis, share_axis(title, [min(lowest, 0.9), 1]))
    for color, group in zip(_COLORS, rows.risk_groups, strict=False):
        _draw_steps(chart, group.curve, color)
    by_cause = Chart(time_axis, share_axis("Had the event", [0, highest]))
    for color, cause in enumerate(rows.incidences[:_MOST_CAUSES]):
        _draw_steps(by_cause, cause.curve, color)
    return {"chart": chart, "colors": _COLORS, "by_cause": by_cause}


def _draw_steps(chart: Chart, curve: StepFunction, color: int) -> None:
    times = curve.x
    if len(times) > _MOST_STEPS:
        times = np.linspace(times[0], times[-1], _MOST_STEPS)
    heights = np.r_[curve.start, curve(times)].repeat(2)[:-1]
    chart.draw("line", np.r_[0, times.repeat(2)], heights, color)
