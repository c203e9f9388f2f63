"""``dendrum fit``: train a model, test it, and write it and its report."""

from argparse import Namespace

from dendrum._files import atomic_write
from dendrum.cli.files import check_outputs, check_suffix, checksum
from dendrum.cli.ranges import training_ranges
from dendrum.cli.scores import scores, show_periods, show_scores
from dendrum.cli.terminal import notify, show_json
from dendrum.cli.training import FLAGS, decisions, read_data, read_recipe, show_fact, show_written
from dendrum.evaluation.cautions import find_cautions
from dendrum.evaluation.fitting import Study, TimeStudy, run_study
from dendrum.evaluation.recipe import FORESTS, OUT_OF_BAG, PARAMETERS, Recipe
from dendrum.tables.parts import is_pattern


def run(flags: Namespace) -> None:
    """Run the command."""
    recipe = read_recipe(flags)
    _refuse_idle_flags(recipe, flags)
    check_outputs([flags.output, flags.report], [flags.data])
    check_suffix(flags.output, "a model", ".dendrum")
    check_suffix(flags.report, "an HTML report", ".html")

    if flags.event is not None:
        from dendrum.cli import survival

        survival.fit(flags, recipe)
        return
    if flags.event_value is not None:
        raise ValueError("--event-value needs --event COLUMN.")
    if flags.scheduler is None and flags.workers is None:
        study = run_study(read_data(flags), recipe)
    else:
        from dendrum.cli.cluster import study_on_cluster

        study = study_on_cluster(flags, recipe)
    if flags.output:
        from dendrum.storage import save

        notes = {"habits": study.dataset.table.layout, "checksum": checksum(flags.data)}
        save(study.model, flags.output, notes=notes | {"ranges": training_ranges(study)})
    cautions = find_cautions(study) if study.dataset.is_whole else []
    if not flags.json:
        show_fact("Model", study.description)
        show_scores(
            study.outcome,
            study.dataset.classes,
            study.validation.capitalize(),
            study.metric,
            study.interval,
        )
        if isinstance(study, TimeStudy):
            show_periods(study.periods, study.metric)
    for caution in cautions:
        notify(caution.text, caution.title)
    if flags.report:
        from dendrum.evaluation.report.page import render_report

        page = render_report(study, cautions)
        with atomic_write(flags.report) as file:
            file.write(page.encode(errors="replace"))

    if flags.json:
        warnings = [f"{caution.title}: {caution.text}" for caution in cautions]
        show_json(_summary(study) | {"warnings": warnings})
        return
    show_written(flags)


def _refuse_idle_flags(recipe: Recipe, flags: Namespace) -> None:
    is_forest = recipe.name in FORESTS
    idle = [FLAGS[name] for name in recipe.parameters if name not in PARAMETERS[recipe.name]]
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
        raise ValueError(f"--{idle[0].replace('_', '-')} doesn't apply to --model {recipe.name}.")
    if recipe.tune and recipe.parameters.keys() & {"max_features", "min_samples_leaf"}:
        raise ValueError("--tune chooses --max-features and --min-samples-leaf, so give neither.")


def _summary(study: Study) -> dict[str, object]:
    summary = {
        **decisions(study.dataset),
        "model": study.recipe.name,
        "parameters": study.parameters,
        "seed": study.recipe.seed,
        "validation": study.validation,
        **scores(study.outcome, study.metric, study.interval),
    }
    if hasattr(study.model, "threshold_"):
        summary["threshold"] = study.model.threshold_
    if isinstance(study, TimeStudy):
        summary["periods"] = [
            {"start": start, "end": end, "rows": len(one.targets), "score": study.metric.score(one)}
            for start, end, one in study.periods
        ]
    return summary
