"""What a treatment did, and for whom."""

from typing import Any

import numpy as np
import pandas as pd

from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.report.charts import Chart, number_axis, share_axis
from dendrum.evaluation.slices import find_slices
from dendrum.evaluation.tasks.base import Table
from dendrum.evaluation.tasks.effects import Effects
from dendrum.evaluation.words import amount, percent
from dendrum.model.kinds.causal.findings import SHARES
from dendrum.schema.cells import to_level

_MOST_VALUES = 6


def findings(evaluation: Evaluation, _: np.random.Generator) -> dict[str, Any]:
    """The arms as they are, the effect by each leading column, and the gain from targeting."""
    rows, X = evaluation.predictions, evaluation.validation.data.X
    assert isinstance(rows, Effects)
    # A treatment that clearly lowers the outcome is presumably meant to.
    lowers = rows.average.high < 0
    return {
        "arms": _compare_arms(rows),
        "by_column": [_by_column(rows, X.iloc[:, at]) for at in rows.leading_columns],
        "chart": _draw_targeting(rows, lowers),
        "lowers": lowers,
    }


def _compare_arms(rows: Effects) -> Table:
    """The plain mean outcome of each arm. An amount has none."""
    codes, values = pd.factorize(rows.treatment)
    levels, table = list(map(to_level, values)), []
    for arm in rows.fitted.arms:
        if arm in levels:
            own = rows.take(codes == levels.index(arm))
            mean = (percent if rows.is_chance else amount)(own.mean(own.targets))
            table.append([str(arm), f"{len(own):,}", mean])
    return [["Arm", "Rows", "Mean outcome"], *table] if table else []


def _by_column(rows: Effects, cells: pd.Series) -> Table:
    """The effect for each quarter of a number, or for each of a category's commonest levels."""
    if cells.dtype.kind not in "iufM":
        common = cells.isin(cells.value_counts().index[:_MOST_VALUES]) | cells.isna()
        cells = cells.astype("string").where(common, "(others)")
    table = [
        [str(value), f"{n_rows:,}", rows.show_estimate(*estimate)]
        for value, n_rows, [estimate] in find_slices(rows, cells, _MOST_VALUES).slices
    ]
    return [[str(cells.name), "Rows", "Effect"], *table]


def _draw_targeting(rows: Effects, lowers: bool) -> Chart:
    gains, margins = np.multiply(
        rows.findings.targeting.curve(lowers), 100 if rows.is_chance else 1
    )
    band = np.r_[gains + margins, (gains - margins)[::-1]]
    title = f"{'Fall' if lowers else 'Rise'} in the mean outcome"
    chart = Chart(share_axis("Share of the rows treated", [0, 1]), number_axis(title, band))
    chart.draw("band", np.r_[SHARES, SHARES[::-1]], band)
    return chart.draw("guide", [0, 1], [0, gains[-1]]).draw("line", SHARES, gains)
