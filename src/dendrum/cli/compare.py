"""``dendrum compare``: every kind of model on the same folds."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from dendrum.cli.terminal import notify, show, show_json, show_table
from dendrum.cli.training import decisions, read_data, read_recipe
from dendrum.evaluation.cautions import check_dataset
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.folds import Fold, deal_folds, empty_outcome, run_folds, training_rows
from dendrum.evaluation.metric import Metric, choose_metric
from dendrum.evaluation.outcome import Outcome
from dendrum.evaluation.recipe import LINEAR, TITLES
from dendrum.evaluation.words import count, measure
from dendrum.fitting.progress import progress_bar


def run(flags: Namespace) -> None:
    """Run the command."""
    dataset, recipe = read_data(flags), read_recipe(flags)
    metric = choose_metric(recipe.metric, dataset.targets, dataset.classes)
    for caution in check_dataset(dataset):
        notify(caution.text, caution.title)
    names = [name for name in TITLES if dataset.classify or name not in LINEAR]
    if not dataset.classify:
        notify("The Perceptron and Adaline predict classes, so they sit out a regression.")
    folds, truth = deal_folds(dataset, recipe), empty_outcome(dataset, recipe)
    n_folds = int(folds.max()) + 1
    results = [_result("baseline", _guess_folds(dataset, truth, folds), truth, metric)]
    # Building every model first refuses a flag that doesn't suit the task before any work.
    models = {name: replace(recipe, name=name).build(dataset.classify) for name in names}
    with progress_bar(recipe.verbose, len(names), "Comparing models") as advance:
        for name in names:
            blank = empty_outcome(dataset, replace(recipe, name=name))
            results.append(_result(name, run_folds(dataset, models[name], folds), blank, metric))
            if advance:
                advance(1)
    if flags.json:
        summary = {"folds": n_folds, "metric": metric.name, "models": results}
        show_json(decisions(dataset) | summary)
    else:
        _show_results(results, metric, count(n_folds, "period" if dataset.time_name else "fold"))


def _guess_folds(dataset: Dataset, truth: Outcome, folds: Any) -> Iterable[Fold]:
    """The baseline's answers, which like any model's come from the other folds."""
    for fold in range(folds.max() + 1):
        answer = truth.take(training_rows(dataset, folds, fold)).baseline.values[0]
        yield Fold(None, np.flatnonzero(folds == fold), answer, 0.0)


def _result(name: str, tests: Iterable[Fold], truth: Outcome, metric: Metric) -> dict[str, Any]:
    outcome, scores, seconds = replace(truth, values=truth.values.copy()), [], []
    for fold in tests:
        fold.enter(outcome)
        scores.append(metric.score(outcome.take(fold.rows)))
        seconds.append(fold.seconds)
    score = metric.score(outcome.take(~np.isnan(outcome.values[:, 0])))
    if metric.judges_probabilities:
        # Each fold has a model of its own, so only within a fold can rows be ranked fairly.
        score = float(np.mean([one for one in scores if not np.isnan(one)] or score))
    return {
        "model": name,
        "score": score,
        "spread": float(np.std(scores, ddof=1)) if len(scores) > 1 else np.nan,
        # The first fold may have waited for the compiler.
        "seconds": float(np.median(seconds[1:] or seconds)),
        "fold_scores": scores,
    }


def _show_results(results: list[dict[str, Any]], metric: Metric, folds: str) -> None:
    rows = [
        [
            TITLES.get(result["model"], "Baseline"),
            measure(metric.name, result["score"]),
            "" if np.isnan(result["spread"]) else f"± {measure(metric.name, result['spread'])}",
            f"{result['seconds']:.3f} s",
        ]
        for result in results
    ]
    show()
    show_table([["Model", metric.title, "Spread", "Time"], *rows])
    show()
    show(f"The spread is the standard deviation over {folds}. A smaller gap may be luck.")
    show("The time is for one fold: fitting and predicting.")
    if metric.judges_probabilities and any(np.isnan(result["score"]) for result in results):
        show(f"A model that gives no probabilities has no {metric.title}.")
