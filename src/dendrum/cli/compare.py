"""``dendrum compare``: every kind of model on the same folds."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from dendrum.cli.dataset import DataFile
from dendrum.cli.recipe import LINEAR, TITLES, read_recipe
from dendrum.cli.scores import tell_cautions
from dendrum.cli.terminal import notify, show, show_json, show_table
from dendrum.cli.training import decisions, read_data
from dendrum.evaluation import models
from dendrum.evaluation.cautions import find_table_cautions
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.models import Model
from dendrum.evaluation.training import evaluate_training
from dendrum.evaluation.validation import Plan, Validation, cross_validate
from dendrum.evaluation.words import count, listing
from dendrum.fitting.progress import progress_bar
from dendrum.schema.notices import collecting
from dendrum.tables.options import quote


def run(flags: Namespace) -> None:
    """Run the command."""
    flags.model = "auto"  # So that free text is read.
    file, recipe = read_data(flags), read_recipe(flags)
    texts = [name for name, kind in file.table.features.items() if kind == "text"]
    names = _choose_models(file, texts)
    # Building every model first refuses a flag that doesn't suit the task before any work.
    rivals = {name: replace(recipe, name=name).build(file) for name in names}
    plan, (_, data) = recipe.plan._replace(verbose=False), recipe.prepare(file)
    with progress_bar(recipe.plan.verbose, len(names), "Comparing models") as advance:
        # One model finds the test that doesn't flatter, and then all the models take that one.
        with collecting() as notices:
            lead = models.fit(rivals["auto" if texts else "forest"], data.X, data.fit_arguments())
        first = evaluate_training(lead, data, plan, by_folds=True)
        told = tell_cautions(find_table_cautions(replace(first, notices=tuple(notices))))
        if not first.has_scores:
            raise ValueError("These rows allow no fair test, so the models can't be compared.")
        results = [_result("baseline", None, first, plan, texts)]
        for name, model in rivals.items():
            results.append(_result(name, model, first, plan, texts))
            if advance:
                advance(1)
    validation, metric = first.validation, data.truth.metric
    if flags.json:
        test = {"validation": validation.name, "folds": len(validation.folds)}
        show_json(decisions(file) | test | {"metric": metric.name, "models": results} | told)
    else:
        _show_results(results, metric, first)


def _choose_models(file: DataFile, texts: list[str]) -> list[str]:
    if texts:
        notify(f"Only AutoForest uses the free text in {listing(list(map(quote, texts)))}.")
    if len(texts) == len(file.table.features):
        return ["auto"]
    if file.data.truth.task == "classification":
        return list(TITLES)
    notify("The Perceptron and Adaline predict classes, so they sit out a regression.")
    return [name for name in TITLES if name not in LINEAR]


def _result(
    name: str, model: Model | None, first: Evaluation, plan: Plan, texts: list[str]
) -> dict[str, Any]:
    def test(like: Validation) -> Validation:
        if model is first.model:
            return like
        data = replace(like.data, X=like.data.X.drop(columns=texts))
        if name in LINEAR:
            data = replace(data, truth=data.truth.without_probabilities())
        return cross_validate(model, data, plan)

    validation = test(first.validation)
    scores, seconds = _fold_scores(validation), [fold.seconds for fold in validation.folds]
    found = {
        "model": name,
        "score": _score(validation),
        "spread": float(np.std(scores, ddof=1)) if len(scores) > 1 else np.nan,
        # The first fold may have waited for the compiler.
        "seconds": float(np.median(seconds[1:] or seconds)),
        "fold_scores": scores,
    }
    if first.new_groups is not None:
        found["score_for_new_groups"] = _score(test(first.new_groups.validation))
    return found


def _fold_scores(validation: Validation) -> list[float]:
    return [validation.held_out.take(fold.rows).score for fold in validation.folds]


def _score(validation: Validation) -> float:
    score = validation.predictions.score
    if not validation.predictions.metric.judges_probabilities:
        return score
    # Each fold has a model of its own, so only within a fold can rows be ranked fairly.
    return float(np.mean([one for one in _fold_scores(validation) if not np.isnan(one)] or score))


def _show_results(results: list[dict[str, Any]], metric: Metric, first: Evaluation) -> None:
    titles = {"score": metric.title}
    if (second := first.new_groups) is not None:
        known, new = (f"{metric.title}, {kind} {second.column}" for kind in ("known", "new"))
        titles = {"score_for_new_groups": new, "score": known}
    rows = [
        [
            TITLES.get(result["model"], "Baseline"),
            *(metric.show(result[key]) for key in titles),
            "" if np.isnan(result["spread"]) else f"± {metric.show(result['spread'])}",
            f"{result['seconds']:.3f} s",
        ]
        for result in results
    ]
    noun = "later period" if first.validation.periods else "fold"
    folds = count(len(first.validation.folds), noun)
    show()
    show_table([["Model", *titles.values(), "Spread", "Time"], *rows])
    show()
    show(f"The spread is the standard deviation over {folds}. A smaller gap may be luck.")
    show("The time is for one fold: fitting and predicting.")
    if metric.judges_probabilities and any(np.isnan(result["score"]) for result in results):
        show(f"A model that gives no probabilities has no {metric.title}.")
