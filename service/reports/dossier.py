"""The validation dossier: a page that names no sample, and a table that names them all."""

from collections import Counter
from pathlib import Path

import numpy as np

from generules.learn.dossier import Dossier
from generules.learn.validation.baselines import BASELINES, Score, samples_to_show
from generules.rules.arrays import Floats
from generules.rules.evaluation.codes import REJECTED
from generules.rules.format.documents import readable_json
from generules.rules.format.writing import write_files
from generules.rules.text import metrics as tables
from generules.rules.text import wording
from generules.service.reports import charts
from generules.service.reports.pages import render
from generules.service.reports.review import sheet_context
from generules.service.terminal import tell, tsv

PAGE, TABLE = "validation.html", "samples.tsv"
RULES = "validated_rules.json"  # Not rules.json, which may be a model's in the same folder.
SENSITIVITIES = 0.8, 0.9, 0.95
THRESHOLDS = np.linspace(0.02, 0.98, 49)


def write_dossier(dossier: Dossier, out: Path) -> None:
    page, table = dossier_page(dossier), tsv(dossier.sample_rows())
    rules = readable_json(dossier.model.rules.document)
    write_files({out / PAGE: page, out / TABLE: table, out / RULES: rules})
    tell(f"Wrote {out / PAGE}, which names no sample, and {out / TABLE}, which does.")


def dossier_page(dossier: Dossier) -> str:
    file, points = dossier.model.rules.file, _components(dossier.profiles)
    scatters = {"class": charts.scatter_chart(points, [file.classes[c] for c in dossier.truth])}
    if dossier.batch:
        scatters[dossier.batch] = charts.scatter_chart(points, dossier.groupings[dossier.batch])
    baselines = {name: score for name, score in dossier.methods.items() if name in BASELINES}
    curve = {str(size): score for size, score in dossier.curve.items()}
    return render(
        "dossier.html",
        dossier=dossier,
        flow=_flow(dossier),
        scatters=scatters,
        heat_map=_heat_map(dossier),
        methods=_scores("Method", "the rules", dict(dossier.methods)),
        as_good={name: s for name, s in baselines.items() if s.difference + s.reach >= 0},
        curve=_scores("Training samples", "all of them", curve),
        points=[(size, score.accuracy) for size, score in dossier.curve.items()],
        needed=_needed(dossier),
        decision_curves=_decision_curves(dossier),
        subgroups=_subgroups(dossier),
        rules_file=RULES,
        **sheet_context(dossier.model),
    )


def _flow(dossier: Dossier) -> list[tables.Row]:
    read, kept, metrics = len(dossier.labels), len(dossier.places), dossier.held_out.metrics
    causes = Counter(dossier.left_out.values()).most_common()
    patients = wording.counted(len(np.unique(dossier.patients)), "patient")
    rows: list[tables.Row] = [
        ("Step", "Samples"),
        ("Read", str(read)),
        *((f"Left out for {cause}", f"{n} of {read}") for cause, n in causes),
        ("Kept", f"{kept} of {read}, from {patients}"),
    ]
    if kept > metrics.samples:
        rows.append(("Trained on, and not tested", str(kept - metrics.samples)))
    unseen = (
        ""
        if tables.possibly_seen(metrics)
        else ", each without its own patient’s samples in training"
    )
    rows += [
        (f"Validated{unseen}", tables.samples(metrics)),
        ("Of those, rejected by the checks", str(metrics.rejected)),
    ]
    for code, n in Counter(dossier.rejected.values()).most_common():
        rows.append((f"Rejected as {code.name}: {code.headline}", str(n)))
    return [
        *rows,
        ("Called", wording.counted_share(metrics.called)),
        ("Right when called", wording.counted_share(metrics.right_when_called)),
    ]


def _centred(values: Floats) -> Floats:
    known = np.ma.masked_invalid(values)
    return (known - known.mean(axis=0)).filled(0.0)


def _components(profiles: Floats) -> Floats:
    centred = _centred(profiles)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    points = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :2]
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def _heat_map(dossier: Dossier) -> str:
    """The first line's weightiest markers, which for an older model are not all."""
    rules = dossier.model.rules
    first = [rule for rule in rules.file.fuzzy_rules if not rule.against]
    by_class = (
        sorted((r for r in first if r.then == c), key=lambda r: -r.weight) for c in rules.classes
    )
    genes = list(dict.fromkeys(rule.if_[0].gene for markers in by_class for rule in markers[:4]))
    order = np.argsort(dossier.truth, kind="stable")
    values = _centred(dossier.values[order][:, [rules.genes.index(gene) for gene in genes]])
    return charts.heat_map(
        (values / (values.std(axis=0) + 1e-9)).T,
        [rules.gene_by_id[gene].label for gene in genes],
        [rules.classes[c] for c in dossier.truth[order]],
    )


def _scores(heading: str, reference: str, scores: dict[str, Score]) -> list[tables.Row]:
    compared = next(iter(scores if heading == "Method" else reversed(scores)), None)
    rows: list[tables.Row] = [(heading, "Right", "Balanced accuracy", f"Points over {reference}")]
    for name, s in scores.items():
        low, middle, high = (100 * (s.difference + way * s.reach) for way in (-1, 0, 1))
        difference = "" if name == compared else f"{middle:+.1f} ({low:+.1f} to {high:+.1f})"
        rows.append((name, f"{s.right} of {s.of}", tables.balanced_share(s.accuracy), difference))
    return rows


def _needed(dossier: Dossier) -> list[tables.Row]:
    """A sensitivity with no miss is taken to have had half of one."""
    rows: list[tables.Row] = [("Class", "Sensitivity", *(f"To show {s:g}" for s in SENSITIVITIES))]
    for name, of_class in dossier.held_out.metrics.classes.items():
        if seen := of_class.sensitivity:
            share = min(seen.value, 1 - 0.5 / (seen.size + 1))
            sizes = (samples_to_show(share, wanted) for wanted in SENSITIVITIES)
            cells = (f"{n:,}" if n else "out of reach" for n in sizes)
            rows.append((name, wording.counted_share(seen), *cells))
    return rows


def _decision_curves(dossier: Dossier) -> dict[str, str]:
    """Net benefit (Vickers and Elkin 2006), with the probabilities moved to the cohort's mix."""
    file, predictions = dossier.model.rules.file, dossier.held_out.predictions
    predictions = predictions.take(predictions.status != REJECTED)
    counts = np.bincount(predictions.truth, minlength=len(file.classes))
    mix = counts / max(counts.sum(), 1)
    assumed = [(file.about.prevalence or {}).get(c, 1) for c in file.classes]
    odds = predictions.probabilities * mix / assumed
    shares, harm, curves = odds / odds.sum(axis=1, keepdims=True), THRESHOLDS / (1 - THRESHOLDS), {}
    for c in np.flatnonzero((mix > 0) & (mix < 1)):
        acted, is_c = shares[:, c] >= THRESHOLDS[:, None], predictions.truth == c
        benefit = (acted & is_c).mean(axis=1) - harm * (acted & ~is_c).mean(axis=1)
        curves[file.classes[c]] = charts.decision_chart(THRESHOLDS, benefit, mix[c])
    return curves


def _subgroups(dossier: Dossier) -> dict[str, list[tables.Row]]:
    return {
        heading: [("Group", "Right", "Called", "Right when called")]
        + [
            (group, *map(wording.counted_share, dossier.shares_of(np.array(cells) == group)))
            for group in sorted(set(cells) - {""})
        ]
        for heading, cells in dossier.groupings.items()
    }
