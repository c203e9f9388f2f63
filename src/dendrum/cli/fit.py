"""``dendrum fit``: train a model, test it, and write it and its report."""

from argparse import Namespace
from typing import Any

import dendrum
from dendrum.cli.dataset import DataFile
from dendrum.cli.files import check_outputs, check_suffix, checksum
from dendrum.cli.recipe import FORESTS, OUT_OF_BAG, Recipe, read_recipe
from dendrum.cli.scores import check_ids, scores, show_scores, tell_cautions
from dendrum.cli.terminal import show, show_json
from dendrum.cli.training import decisions, fit_and_test, read_data, show_fact
from dendrum.cli.wording import flag
from dendrum.evaluation import models
from dendrum.evaluation.cautions import find_cautions
from dendrum.evaluation.evaluation import Evaluation
from dendrum.tables.parts import is_pattern

# The flags of `fit` that only a classification or a regression can follow.
_OF_PLAIN_TASKS = (
    *("task", "time", "metric", "tune", "folds", "scheduler", "workers"),
    *("exposure", "text", "model"),
)
# The flags that say more of a column that another flag names.
_NEEDS = {
    "event_value": "event",
    "censored": "event",
    "treated": "treatment",
    "propensity": "treatment",
}


def run(flags: Namespace) -> None:
    """Run the command."""
    flags.model = flags.model or ("auto" if flags.exposure or flags.text else "forest")
    recipe = read_recipe(flags)
    _refuse_idle_flags(recipe, flags)
    check_ids(flags)
    check_outputs([flags.output, flags.report], [flags.data])
    check_suffix(flags.output, "a model", ".dendrum")
    check_suffix(flags.report, "an HTML report", ".html")

    if flags.scheduler is None and flags.workers is None:
        file = read_data(flags)
        evaluation = fit_and_test(file, recipe)
    else:
        from dendrum.cli.cluster import fit_on_cluster

        file, evaluation = fit_on_cluster(flags, recipe)
    if flags.output:
        _save(file, evaluation, flags)
    cautions = find_cautions(evaluation) if file.is_whole else []
    if not flags.json:
        show_fact("Model", evaluation.description)
        show_scores(evaluation)
    told = tell_cautions(cautions)
    if flags.report:
        # Importing what draws a page would delay every run that needs none.
        from dendrum.evaluation.report.page import render_report

        render_report(evaluation, flag, cautions).write(flags.report)
    if flags.json:
        found = {} if file.data.truth.shows_scores else evaluation.predictions.facts()
        found |= scores(evaluation)
        show_json(decisions(file) | _settings(evaluation, recipe) | found | told)
        return
    show()
    show(f"Saved the model to {flags.output}" if flags.output else "Add -o FILE to save the model.")
    if flags.report:
        show(f"Wrote the report to {flags.report}")


def _refuse_idle_flags(recipe: Recipe, flags: Namespace) -> None:
    idle = recipe.idle_flags()
    if recipe.task_flag:
        idle += [
            name
            for name in _OF_PLAIN_TASKS
            if getattr(flags, name) not in (None, False, [], "forest")
        ]
        idle += [name for name in ("positive", "treatment") if flags.event and getattr(flags, name)]
        if idle:
            is_of_survival = idle[0] == "time" and flags.event is not None
            hint = " The time until the event is the --target." * is_of_survival
            raise ValueError(f"--{idle[0]} can't go with --{recipe.task_flag}.{hint}")
    for name, needed in _NEEDS.items():
        if getattr(flags, name) is not None and getattr(flags, needed) is None:
            raise ValueError(f"--{name.replace('_', '-')} needs --{needed} COLUMN.")
    if flags.event_value is not None and flags.censored is not None:
        raise ValueError("--event-value and --censored say the same thing, so give only one.")
    for name in ("exposure", "text"):
        if getattr(flags, name) and recipe.name != "auto":
            raise ValueError(f"--{name} needs --model auto.")
    is_forest = recipe.name in FORESTS
    idle += ["tune"] * (recipe.tune and not is_forest)
    idle += ["folds"] * bool(flags.folds and recipe.name in OUT_OF_BAG and not flags.time)
    cluster = [name for name in ("scheduler", "workers") if getattr(flags, name) is not None]
    idle += cluster * (not is_forest)
    if cluster and recipe.tune:
        raise ValueError(f"--tune runs on this machine alone, so it can't go with --{cluster[0]}.")
    if not cluster and (flags.memory_budget or is_pattern(flags.data) or flags.data.is_dir()):
        many = f"{flags.data} is a folder or a pattern, not one file. Reading many Parquet files"
        subject = "--memory-budget" if flags.memory_budget else many
        raise ValueError(f"{subject} needs --workers N or --scheduler ADDRESS.")
    if idle:
        raise ValueError(f"--{idle[0]} doesn't apply to --model {recipe.name}.")
    if recipe.tune and recipe.parameters.keys() & {"max_features", "min_samples_leaf"}:
        raise ValueError("--tune chooses --max-features and --min-samples-leaf, so give neither.")


def _save(file: DataFile, evaluation: Evaluation, flags: Namespace) -> None:
    notes = {"habits": file.table.layout, "checksum": checksum(flags.data)}
    # `evaluate` goes by these again.
    notes |= {"roles": file.data.origin.roles, "metric": flags.metric, "positive": flags.positive}
    if evaluation.has_scores:
        notes["scores"] = evaluation.predictions.scores
    dendrum.save(evaluation.model, flags.output, notes=notes)


def _settings(evaluation: Evaluation, recipe: Recipe) -> dict[str, Any]:
    model = evaluation.model
    size = {"n_estimators": len(model)} if recipe.name in FORESTS else {}
    threshold = models.threshold_of(model)
    return {
        "model": recipe.name,
        "parameters": recipe.parameters | evaluation.tuned | size,
        "seed": recipe.plan.seed,
        "validation": evaluation.validation.name,
        **({} if threshold is None else {"threshold": threshold}),
    }
