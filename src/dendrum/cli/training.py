"""What ``fit`` and ``compare`` share: reading the data, and saying what was decided."""

import shutil
import textwrap
from argparse import Namespace
from typing import Any

from dendrum.cli.files import reading_options
from dendrum.cli.terminal import harmless, is_terminal, notify, show
from dendrum.evaluation.dataset import Dataset, Roles, read_dataset
from dendrum.evaluation.recipe import PARAMETERS, Recipe
from dendrum.evaluation.words import count, listing

# The flag of each parameter, as argparse names it.
FLAGS = {name: name for names in PARAMETERS.values() for name in names} | {"n_estimators": "trees"}
_MOST_NAMES = 100


def read_recipe(flags: Namespace) -> Recipe:
    """The model that the flags ask for."""
    given = {name: getattr(flags, flag) for name, flag in FLAGS.items()}
    return Recipe(
        name=getattr(flags, "model", Recipe.name),
        parameters={name: value for name, value in given.items() if value is not None},
        seed=flags.seed,
        n_jobs=flags.jobs,
        n_folds=flags.folds or Recipe.n_folds,
        tune=getattr(flags, "tune", False),
        verbose=not flags.quiet,
        metric=flags.metric,
    )


def read_data(flags: Namespace) -> Dataset:
    """Read the data, and say how before the long work starts."""
    return announce(read_dataset(flags.data, reading_options(flags), read_roles(flags)), flags)


def read_roles(flags: Namespace) -> Roles:
    """The parts that the flags give to columns."""
    return Roles(flags.target, flags.task, flags.weights, flags.groups, flags.time)


def announce(dataset: Dataset, flags: Namespace) -> Dataset:
    """Say how the data was read."""
    for notice in dataset.table.notices:
        notify(notice)
    if not flags.json:
        _show_decisions(dataset)
        return dataset
    for reason, number in dataset.dropped.items():
        notify(f"Dropped {count(number, 'row')} with {reason}.")
    return dataset


def decisions(dataset: Dataset) -> dict[str, Any]:
    """What was decided about the data, for ``--json``."""
    return {
        "task": dataset.target.task,
        "target": dataset.target.name,
        **({"classes": dataset.classes} if dataset.classify else {}),
        **({"time": dataset.time_name} if dataset.time_name else {}),
        "rows": len(dataset),
        "dropped_rows": sum(dataset.dropped.values()),
        "features": dataset.table.features,
        "ignored": dataset.table.ignored,
    }


def show_fact(label: str, text: str) -> None:
    """Print one line of a summary."""
    line = f"{label:<13}{harmless(text)}"
    # A program that reads the output is better served by whole lines.
    width = shutil.get_terminal_size().columns if is_terminal() else len(line)
    for part in textwrap.wrap(line, width, subsequent_indent=" " * 13):
        show(part)


def show_written(flags: Namespace) -> None:
    """End a fit by naming the files that it wrote."""
    show()
    show(f"Saved the model to {flags.output}" if flags.output else "Add -o FILE to save the model.")
    if flags.report:
        show(f"Wrote the report to {flags.report}")


def _show_decisions(dataset: Dataset) -> None:
    table, target = dataset.table, dataset.target
    dropped = [f"{number:,} with {reason}" for reason, number in dataset.dropped.items()]
    show_fact("Target", target.name)
    show_fact("Task", f"{target.task} ({target.reason})")
    show_fact("Rows", f"{len(dataset):,}" + (f" (dropped {listing(dropped)})" if dropped else ""))
    if dataset.time_name:
        show_fact("Time", f"{dataset.time_name} (tested on later rows than it learns from)")
    for kind in ("numeric", "categorical", "datetime"):
        if names := [name for name, found in table.features.items() if found == kind]:
            show_fact(kind.capitalize(), listing(names, _MOST_NAMES))
    if ignored := [f"{name} ({reason})" for name, reason in table.ignored.items()]:
        show_fact("Ignored", listing(ignored, _MOST_NAMES))
