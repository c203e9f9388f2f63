"""A study of a data frame, made as the command line makes it."""

import tempfile
from pathlib import Path

from dendrum.evaluation.dataset import Roles, read_dataset
from dendrum.evaluation.fitting import run_study
from dendrum.evaluation.recipe import Recipe
from dendrum.tables.options import Options


def study_of(frame, model="forest", **roles):
    """The target is the last column."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        frame.to_csv(path, index=False)
        dataset = read_dataset(path, Options(), Roles("-1", **roles))
    return run_study(dataset, Recipe(model))
