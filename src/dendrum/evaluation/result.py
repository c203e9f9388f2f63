"""What `dendrum.evaluate` returns."""

import os
from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from dendrum._display import MOST_ROWS, Display
from dendrum.evaluation.cautions import find_cautions
from dendrum.evaluation.dataset import Origin
from dendrum.evaluation.drift import Change, Drift
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.models import Model
from dendrum.evaluation.report.page import Report, render_drift, render_report
from dendrum.evaluation.words import count, percent


class EvaluationResult:
    """How a model did on new rows. It shows itself as a few short tables.

    Attributes
    ----------
    scores : dict
        Each metric's value, with the one to go by first. It is empty if there were no answers.
    slices : DataFrame or None
        A row for each value of ``by``: its ``rows``, its score and its error rates, each with the
        ends of a 95% confidence interval in columns that end in ``_low`` and ``_high``.
    drift : DataFrame or None
        A row for each column, the shifted ones first and then by ``importance``. ``before`` and
        ``now`` are the shares of rows that meet the ``condition`` whose share grew most. It is None
        if the model has no summary of its training rows.
    """

    def __init__(self, model: Model, evaluation: Evaluation | None, drift: Drift | None) -> None:
        self._model, self._evaluation, self._drift = model, evaluation, drift
        self.scores = dict(evaluation.predictions.scores) if evaluation else {}
        self.slices = evaluation.slices.frame() if evaluation and evaluation.slices else None
        self.drift = None
        if drift is not None:
            self.drift = pd.DataFrame(drift.changes, columns=Change._fields).set_index("column")

    @cached_property
    def report(self) -> Report:
        """The whole report, which shows itself in a notebook."""
        if self._evaluation is not None:
            return render_report(self._evaluation)
        assert self._drift is not None
        return render_drift(self._model, self._drift, Origin())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the whole report as one HTML page."""
        self.report.write(path)

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())

    def _tables(self) -> Iterator[Display]:
        if (found := self._evaluation) is not None:
            header, *rows = found.score_table()
            note = " ".join([found.describe_interval(), *map(str, find_cautions(found))])
            yield Display(f"Scores on {count(found.data.n_rows, 'row')}", header, rows, note)
            if (slices := found.slices) is not None:
                header, *rows = slices.table()
                title, gaps = "Slices, with 95% confidence intervals", slices.gaps()
                yield Display(
                    title, header, rows[:MOST_ROWS], " ".join(gaps + _rest(rows, "slices"))
                )
        if (drift := self._drift) is not None:
            rows = [
                [one.column, one.condition, percent(one.before, 0), percent(one.now, 0)]
                for one in drift.shifted
            ]
            header = ["Column", "Rows where it is", "Before", "Now"] if rows else [""]
            note = " ".join([drift.predictions, *_rest(rows, "drift")])
            yield Display(drift.headline, header, rows[:MOST_ROWS], note)


def _rest(rows: list[list[str]], attribute: str) -> list[str]:
    return [f"All {len(rows):,} are in .{attribute}."] * (len(rows) > MOST_ROWS)
