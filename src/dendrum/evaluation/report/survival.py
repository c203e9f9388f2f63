"""What happened to the rows of low and of high risk."""

from typing import Any

import numpy as np

from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.report.charts import Chart, number_axis, share_axis
from dendrum.evaluation.tasks.survival import Survival

# Green, blue and orange, from the lowest risk to the highest.
_COLORS = (2, 0, 1)
_MOST_STEPS = 200


def findings(evaluation: Evaluation, _: np.random.Generator) -> dict[str, Any]:
    """The Kaplan-Meier curve of each group of risks."""
    rows = evaluation.predictions
    assert isinstance(rows, Survival)
    lowest = min(group.curve.y[-1] for group in rows.risk_groups)
    time_axis = number_axis(evaluation.data.origin.roles["target"], [0, rows.targets.max()])
    chart = Chart(time_axis, share_axis("Still without the event", [min(lowest, 0.9), 1]))
    for color, group in zip(_COLORS, rows.risk_groups, strict=False):
        times = group.curve.x
        if len(times) > _MOST_STEPS:
            times = np.linspace(times[0], times[-1], _MOST_STEPS)
        heights = np.r_[1, group.curve(times)].repeat(2)[:-1]
        chart.draw("line", np.r_[0, times.repeat(2)], heights, color)
    return {"chart": chart, "colors": _COLORS}
