"""``dendrum compare``: every kind of model on the same folds."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from dendrum.cli.terminal import notify, show, show_json, show_table
from dendrum.cli.training import decisions, read_data, read_recipe
from dendrum.study.cautions import check_dataset
from dendrum.study.folds import Fold, deal_folds, empty_outcome, run_folds
from dendrum.study.outcome import METRIC_NAMES, Outcome
from dendrum.study.recipe import LINEAR, TITLES
from dendrum.study.words import measure
from dendrum.trees.fitting.progress import progress_bar


def run(flags: Namespace) -> None:
    """Run the command."""
    dataset, recipe = read_data(flags), read_recipe(flags)
    for caution in check_dataset(dataset):
        notify(caution.text, caution.title)
    names = [name for name in TITLES if dataset.classify or name not in LINEAR]
    if not dataset.classify:
        notify("The Perceptron and Adaline predict classes, so they sit out a regression.")
    folds, truth = deal_folds(dataset, recipe), empty_outcome(dataset, recipe)
    n_folds = int(folds.max()) + 1
    results = [_result("baseline", _guess_folds(truth, folds), truth)]
    with progress_bar(recipe.verbose, len(names), "Comparing models") as advance:
        for name in names:
            tests = run_folds(dataset, replace(recipe, name=name), folds)
            results.append(_result(name, tests, truth))
            if advance:
                advance(1)
    if flags.json:
        summary = {"folds": n_folds, "metric": truth.metric, "models": results}
        show_json(decisions(dataset) | summary)
    else:
        _show_results(results, truth.metric, n_folds)


def _guess_folds(truth: Outcome, folds: Any) -> Iterable[Fold]:
    """The baseline's answers, which like any model's come from the other folds."""
    for fold in range(folds.max() + 1):
        answer = truth.take(folds != fold).baseline.values[0]
        yield Fold(None, np.flatnonzero(folds == fold), answer, 0.0)


def _result(name: str, tests: Iterable[Fold], truth: Outcome) -> dict[str, Any]:
    outcome, scores, seconds = replace(truth, values=truth.values.copy()), [], []
    for fold in tests:
        outcome.values[fold.rows] = fold.values
        scores.append(outcome.take(fold.rows).score)
        seconds.append(fold.seconds)
    return {
        "model": name,
        "score": outcome.score,
        "spread": float(np.std(scores, ddof=1)),
        # The first fold may have waited for the compiler.
        "seconds": float(np.median(seconds[1:])),
        "fold_scores": scores,
    }


def _show_results(results: list[dict[str, Any]], metric: str, n_folds: int) -> None:
    rows = [
        [
            TITLES.get(result["model"], "Baseline"),
            measure(metric, result["score"]),
            f"± {measure(metric, result['spread'])}",
            f"{result['seconds']:.3f} s",
        ]
        for result in results
    ]
    show()
    show_table([["Model", METRIC_NAMES[metric], "Spread", "Time"], *rows])
    show()
    show(f"The spread is the standard deviation over {n_folds} folds. A smaller gap may be luck.")
    show("The time is for one fold: fitting and predicting.")
