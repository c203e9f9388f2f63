"""The report as one HTML page, with no script and nothing to fetch."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from dendrum._files import atomic_write
from dendrum._version import __version__
from dendrum.evaluation.cautions import find_cautions
from dendrum.evaluation.dataset import Origin
from dendrum.evaluation.drift import Drift
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.models import Model, describe, schema_of
from dendrum.evaluation.report import amounts, classes, effects, reliance, survival
from dendrum.evaluation.report.growth import growth_curve
from dendrum.evaluation.report.misses import worst_misses
from dendrum.evaluation.tasks.base import Caution
from dendrum.evaluation.words import amount, count, listing, named, percent
from dendrum.schema.notices import Notice, Option

# For each task, what its template needs beside the findings that all share.
_FINDINGS: dict[str, Callable[[Evaluation, np.random.Generator], dict[str, Any]]] = {
    "classification": classes.findings,
    "regression": amounts.findings,
    "rates": amounts.rate_findings,
    "survival": survival.findings,
    "effects": effects.findings,
}
_ON = {
    "later rows": "On rows later than those it learnt from",
    "new rows": "On the new data",
}


@dataclass(frozen=True, repr=False)
class Report:
    """A page of ``html``. In a notebook it shows itself."""

    html: str

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file, whole or not at all."""
        with atomic_write(Path(path)) as file:
            file.write(self.html.encode(errors="replace"))

    def __repr__(self) -> str:
        return "<Report>"

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's style and the notebook's can't reach each other.
        frame = '<iframe title="Model report" srcdoc="{}" sandbox style="{}"></iframe>'
        return str(Markup(frame).format(self.html, "width:100%;height:720px;border:0"))


class Verdict(NamedTuple):
    """A headline, its ``tone`` ("good", "fair" or "poor"), and the facts behind it."""

    tone: str
    headline: str
    sentences: list[str]


def render_report(
    evaluation: Evaluation,
    spell: Callable[[Option], str] = str,
    cautions: list[Caution] | None = None,
) -> Report:
    """The page. The same data and seed give the same page. ``spell`` writes an option in advice."""
    cautions = find_cautions(evaluation) if cautions is None else cautions
    shared = {
        "evaluation": evaluation,
        "validation": evaluation.validation,
        "is_new": evaluation.validation.method == "new rows",
        "n_rows": evaluation.data.n_rows,
        "description": evaluation.description,
        "drift": evaluation.drift,
        "cautions": cautions,
    }
    name = evaluation.data.truth.task if evaluation.has_scores else "unscored"
    findings = _findings(evaluation, cautions) if evaluation.has_scores else {}
    return _render(name, evaluation.model, evaluation.data.origin, spell, shared | findings)


def render_drift(
    model: Model, drift: Drift, origin: Origin, spell: Callable[[Option], str] = str
) -> Report:
    """The page on new rows that have no answers."""
    values = {"n_rows": drift.n_rows, "description": describe(model), "drift": drift}
    return _render("drift", model, origin, spell, values | {"evaluation": None, "is_new": True})


def _render(
    name: str, model: Model, origin: Origin, spell: Callable[[Option], str], values: dict[str, Any]
) -> Report:
    def code(option: Option) -> Markup:
        return Markup("<code>{}</code>").format(spell(option))

    def notice(one: Notice) -> Markup:
        parts = (one.remedy,) if isinstance(one.remedy, str) else one.remedy
        remedy = (_prose(part) if isinstance(part, str) else code(part) for part in parts)
        return _prose(one.problem) + " " + Markup().join(remedy)

    loader = PackageLoader("dendrum.evaluation.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"amount": amount, "percent": percent}
    pages.filters |= {"prose": _prose, "notice": notice}
    pages.globals |= {"count": count, "version": __version__}
    pages.globals["option"] = lambda name, value=True: code(Option(name, value))
    schema = schema_of(model)
    features = dict(zip(schema.display_names, schema.columns, strict=True))
    ignored = {name: one.reason for name, one in features.items() if one.kind == "ignored"}
    origin = replace(origin, ignored=ignored | origin.ignored)
    html = pages.get_template(f"{name}.html").render(values, origin=origin, features=features)
    return Report(re.sub(r"\n\s+", "\n", html).lstrip())


def _findings(evaluation: Evaluation, cautions: list[Caution]) -> dict[str, Any]:
    random, predictions = np.random.default_rng(evaluation.seed), evaluation.predictions
    if not predictions.shows_scores:
        return {"predictions": predictions} | _FINDINGS[predictions.task](evaluation, random)
    importance = reliance.importance(evaluation, random)
    leading = reliance.leading(evaluation, importance)
    shared = {
        "predictions": predictions,
        "metric": predictions.metric,
        "verdict": _judge(evaluation, importance, cautions),
        "curve": growth_curve(evaluation, random),
        "importance": importance,
        "effects": reliance.effects(evaluation, leading, random),
        "words": reliance.top_words(evaluation),
        "effect_rows": min(len(predictions), reliance.EFFECT_ROWS),
        "misses": worst_misses(evaluation, [column.position for column in leading[:3]]),
    }
    return shared | _FINDINGS[predictions.task](evaluation, random)


def _judge(evaluation: Evaluation, found: reliance.Importance, cautions: list[Caution]) -> Verdict:
    first, *others = evaluation.predictions.sentences()
    rows = _ON.get(evaluation.validation.method, "On rows that it had not learnt from")
    sentences = [f"{rows}, {first}", *others]
    tone, headline = evaluation.predictions.grade()
    clear = [named(one.name) for one in found.columns if one.is_clear and one.share >= 0.05]
    if tone != "poor" and clear:
        sentences.append(f"It relies most on {listing(clear[:3])}.")
    if tone != "poor" and any(caution.serious for caution in cautions):
        tone, headline = "fair", "This score may be too good to be true."
    return Verdict(tone, headline, sentences)


def _prose(sentence: str) -> Markup:
    """Set the quoted names apart, so that a right-to-left one can't reorder the sentence."""
    # As plain text, or Python 3.11 would let Markup escape the new tags too.
    return Markup(re.sub("“(.*?)”", r"“<bdi>\1</bdi>”", str(escape(sentence))))
