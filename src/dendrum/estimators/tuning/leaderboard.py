"""How a fitted search shows itself: as a table of its best candidates."""

from typing import Any

import numpy as np
from sklearn.utils import estimator_html_repr

from dendrum._display import MOST_ROWS, Display
from dendrum._fitted import Estimator
from dendrum.model.holder import has_record, record_of
from dendrum.model.kinds.search import FittedSearch


class Leaderboard(Estimator[FittedSearch]):
    """A search that shows its candidates once it is fitted, and its parameters until then."""

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return (
            _tabulate(record_of(self)).text() if has_record(self) else super().__repr__(N_CHAR_MAX)
        )

    def _repr_html_(self) -> str:
        return _tabulate(record_of(self)).html() if has_record(self) else estimator_html_repr(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def _tabulate(search: FittedSearch) -> Display:
    results = search.results
    tuned = [name for name in results if name.startswith("param_")]
    rows = [
        [
            results["rank"][at],
            *(str(results[name][at]) for name in tuned),
            results["n_trees"][at],
            f"{results['oob_score'][at]:.4g}",
        ]
        for at in np.argsort(results["rank"])[:MOST_ROWS]
    ]
    header = ["rank", *(name.removeprefix("param_") for name in tuned), "trees", "score"]
    note = "Those dropped early rank by the score that more trees promised. results_ has them all."
    title = f"OOBSearch of {len(results['rank']):,} candidates, by out-of-bag score"
    return Display(title, header, rows, note)
