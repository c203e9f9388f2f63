"""The times at which ``predict`` gives survival."""

from dendrum._fitted import record_of
from dendrum.cli.saved import SavedModel
from dendrum.cli.terminal import notify
from dendrum.evaluation.words import amount


def choose_times(saved: SavedModel, wanted: list[float]) -> list[float]:
    """The times to predict survival at: those ``wanted``, or else those of the model's report."""
    record = record_of(saved.model)
    if wanted and record.hazards is None:
        raise ValueError("--times needs curves, but this model was fitted with low_memory=True.")
    if max(wanted, default=0) > record.times[-1]:
        notify(
            f"No training row was followed beyond {amount(record.times[-1], 6)}, so survival at "
            "later times is only that at the end."
        )
    return list(dict.fromkeys(wanted or saved.habits.get("times", [])))
