"""The offline review page. It is built from summaries only."""

import json
import re
from itertools import combinations, groupby
from typing import Any

from markupsafe import Markup

from generules.rules.evaluation.measures import class_centres
from generules.rules.evaluation.transforms import USUAL_LIBRARY_SIZE, to_raw
from generules.rules.export.javascript import as_module
from generules.rules.format.edits import edited_settings
from generules.rules.format.schema import group_trunks
from generules.rules.model import Model
from generules.rules.review.warnings import base_rate, review_warnings, weakness
from generules.rules.text import metrics as tables
from generules.rules.text.reasons import expected_scale
from generules.service.reports import charts
from generules.service.reports.pages import asset, content_policy, render

RANKED_SHOWN = 30  # about a screen


def sheet_context(model: Model) -> dict[str, Any]:
    """What scorecard.html needs, on any page."""
    rules, file = model.rules, model.rules.file
    return {
        "anchors": {rule: f"rule-{k}" for k, rule in enumerate(rules.standings)},
        "pairs": [(a, b) for a, b in combinations(rules.classes, 2) if b in rules.rivals(a)],
        "trunks": group_trunks(file.trunk_rules),
        "edited": edited_settings(file),
        "expects": expected_scale(file),
        "weakness": weakness,
        "tables": tables,
        "charts": charts,
    }


def review_page(model: Model) -> str:
    file = model.rules.file
    # The block keeps the page's names apart from the evaluator's.
    own = "{", _typical(model), asset("pasted.js"), asset("review.js"), "}"
    script = "\n".join([as_module(model.rules), *own])
    importance = file.selection.importance if file.selection else {}
    in_rules = file.fuzzy_genes
    ranking = enumerate(sorted(importance, key=lambda gene: -importance[gene]), start=1)
    return render(
        "review.html",
        model=model,
        # Odd parts are words, which the page links if they are a rule's id.
        review_warnings=[re.split(r"([^\s,.:]+)", text) for text in review_warnings(model)],
        ranking=[(k, gene) for k, gene in ranking if k <= RANKED_SHOWN or gene in in_rules],
        levels=lambda trunk: [[*level] for _, level in groupby(trunk, lambda r: r.if_[0].gene)],
        base_rate=base_rate,
        script=Markup(script),  # The export escapes whatever could end a script element.
        policy=content_policy(script),
        **sheet_context(model),
    )


def _typical(model: Model) -> str:
    """Each class's made-up sample, as a laboratory's file would have it."""
    file = model.rules.file
    values = [[float(f"{x:.5g}") for x in sample] for sample in to_raw(class_centres(file), file).T]
    return f"const typical = {json.dumps({'values': values, 'librarySize': USUAL_LIBRARY_SIZE})};"
