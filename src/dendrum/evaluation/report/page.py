"""The report as one HTML page, with no script and nothing to fetch."""

import re
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from dendrum._version import __version__
from dendrum.evaluation import words
from dendrum.evaluation.cautions import DRIFT, Caution
from dendrum.evaluation.fitting import FoldStudy, Study, TimeStudy
from dendrum.evaluation.outcome import METRIC_NAMES
from dendrum.evaluation.recipe import OUT_OF_BAG
from dendrum.evaluation.report import columns, errors, growth
from dendrum.evaluation.report.thresholds import threshold_table
from dendrum.evaluation.report.verdict import judge
from dendrum.model.holder import decision_of
from dendrum.tables.options import without_keywords


def render_report(study: Study, cautions: list[Caution], *, in_python: bool = False) -> str:
    """The page for a fitted model. The same data and seed give the same page.

    Its advice names flags, or parameters for a model that was fitted ``in_python``.
    """
    return render_page("report.html", study, cautions, _findings(study, cautions), in_python)


def render_page(
    template: str,
    study: Any,
    cautions: list[Caution],
    findings: dict[str, Any],
    in_python: bool = False,
) -> str:
    """Fill a template with its own ``findings``, and with what every kind of study has."""
    loader = PackageLoader("dendrum.evaluation.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"amount": words.amount, "percent": words.percent, "prose": _prose}
    pages.globals |= {"count": words.count, "measure": words.measure, "names": METRIC_NAMES}
    pages.globals |= {"option": partial(_option, in_python), "in_python": in_python}
    notices = [without_keywords(notice) for notice in study.dataset.table.notices]
    shared = {"study": study, "dataset": study.dataset, "cautions": cautions, "notices": notices}
    page = pages.get_template(template).render(findings | shared, version=__version__)
    return re.sub(r"\n\s+", "\n", page).lstrip()


def _findings(study: Study, cautions: list[Caution]) -> dict[str, Any]:
    outcome, dataset, decision = study.outcome, study.dataset, decision_of(study.model)
    random = np.random.default_rng(study.recipe.seed)
    importance = columns.importance(study, random)
    leading = columns.leading(importance)
    if isinstance(study, TimeStudy):
        curve, coverages = None, growth.later_coverages(study)
    elif isinstance(study, FoldStudy):
        curve, coverages = growth.learning_growth(study, random), list[growth.Coverage]()
    elif study.recipe.name == "auto":
        curve, coverages = None, growth.auto_coverages(study, random)
    else:
        curve, coverages = growth.oob_growth(study, random)
    focus = errors.focus_class(outcome)
    return {
        "outcome": outcome,
        "is_forest": study.recipe.name in OUT_OF_BAG,
        "is_out_of_bag": not isinstance(study, FoldStudy),
        "periods": study.periods if isinstance(study, TimeStudy) else [],
        "drift": next((caution for caution in cautions if caution.title == DRIFT), None),
        "thresholds": threshold_table(outcome, decision.threshold),
        "is_calibrated": decision.scaling is not None,
        "focus": None if focus is None else dataset.classes[focus],
        "verdict": judge(study, importance, cautions),
        "confusion": errors.confusion(study) if outcome.classify else None,
        "calibration": errors.calibration(outcome) if outcome.kind == "probabilities" else None,
        "residuals": None if outcome.classify else errors.residuals(outcome, random),
        "coverages": coverages,
        "curve": curve,
        "importance": importance,
        "effects": columns.effects(study, leading, random),
        "effect_rows": min(len(study.scored), columns.EFFECT_ROWS),
        "misses": errors.worst_misses(study, [column.name for column in leading[:3]]),
    }


def _option(in_python: bool, name: str, value: object = True) -> Markup:
    """A parameter, or its flag."""
    flag = f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}")
    return Markup("<code>{}</code>").format(f"{name}={value!r}" if in_python else flag)


def _prose(sentence: str) -> Markup:
    """Set the quoted names apart, so that a right-to-left one can't reorder the sentence."""
    # As plain text, or Python 3.11 would let Markup escape the new tags too.
    text = re.sub("“(.*?)”", r"“<bdi>\1</bdi>”", str(escape(sentence)))
    return Markup(re.sub(r"(?<= )(--[a-z-]+)", r"<code>\1</code>", text))
