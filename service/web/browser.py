"""The routes for people with a browser."""

import io
import re
from dataclasses import replace

from flask import Blueprint, Response, g, request, send_file

from generules.rules.describing.reasons import expected_scale
from generules.rules.errors import InputError
from generules.rules.model import Model
from generules.service.readers.expression import read_samples
from generules.service.readers.source import Source
from generules.service.reports.batch import batch_page, report_page
from generules.service.reports.folder import file_stem
from generules.service.reports.pages import render
from generules.service.reports.pdf import as_pdf
from generules.service.reports.sample import for_clinicians, sample_reports
from generules.service.subjects.subject import Subject
from generules.service.web.downloads import Downloads, Ticket
from generules.service.web.example import example_table
from generules.service.web.inputs import MAX_REPORTS, QUICK_REPORTS, request_samples
from generules.service.web.problems import MAX_BODY_BYTES, Trouble
from generules.service.web.state import service

browser = Blueprint("browser", __name__)
# The form's fields for reading a file, by the names of the commands' options.
FIELDS = {
    "samples_in": "Samples are in",
    "gene_column": "Column of gene ids",
    "value_column": "Measurement to read",
    "sheet": "Sheet of a workbook",
    "layer": "Layer of an AnnData file",
    "entrez": "Bare numbers are Entrez ids",
}


@browser.get("/")
def upload_page() -> str:
    undecided = "model" not in request.args and len(service().models) > 1
    return form_page(None if undecided else service().address(_chosen_model()))


@browser.post("/")
def upload() -> str:
    g.chosen = model = _chosen_model()
    given = request_samples(request, model.rules, MAX_REPORTS, QUICK_REPORTS).reworded(on_page)
    reports = sample_reports(
        model, service().assess(model, given.batch, given.subjects), given.subjects
    )
    return batch_page(reports, downloads=Downloads(reports), unused=given.unused)


@browser.post("/download")
def download() -> Response:
    g.chosen = model = _chosen_model()
    if printed := request.form.get("as") == "pdf":
        service().lane.enter()
    report = Ticket.read(request.form.get("ticket", "")).report(model)
    page, stem = report_page(report), file_stem(report.result.sample)
    if request.form.get("as") == "page":
        return Response(page)
    if printed:
        return send_file(
            io.BytesIO(as_pdf([page])), as_attachment=True, download_name=f"{stem}.pdf"
        )
    return send_file(io.BytesIO(page.encode()), as_attachment=True, download_name=f"{stem}.html")


@browser.get("/review")
def review() -> Response:
    from generules.service.reports.review import review_page  # slow to import

    model = _chosen_model()
    service().lane.enter()
    # The page states its own policy, which allows its own script.
    return Response(
        review_page(model), headers={"Content-Security-Policy": "frame-ancestors 'none'"}
    )


@browser.get("/example")
def example_reports() -> str:
    """They are nobody's results, so they are neither logged nor counted."""
    model = _chosen_model()
    batch = read_samples([Source("example.tsv", _example(model))], model.rules)
    if len(batch[0].samples) > 2 * QUICK_REPORTS:
        service().lane.enter()
    reports = sample_reports(model, model.assess(batch))
    return batch_page(reports, downloads=Downloads(reports))


@browser.get("/example.tsv")
def example_file() -> Response:
    headers = {"Content-Disposition": "attachment; filename=example.tsv"}
    return Response(
        _example(_chosen_model()), mimetype="text/tab-separated-values", headers=headers
    )


def _chosen_model() -> Model:
    """The form's choice comes before the address's, which may be from an earlier one."""
    name, models = request.form.get("model", request.args.get("model")), service().models
    if not name and len(models) > 1 and request.method == "POST":
        raise InputError("Choose a model.")
    return service().model(name or next(iter(models)))


def _example(model: Model) -> bytes:
    real = service().example
    return real.read_bytes() if real else example_table(model.rules).encode()


def on_page(message: str) -> str:
    """Name the form's fields where a message names flags, and drop advice that has no field."""
    for name, label in FIELDS.items():
        flag = f"--{name.replace('_', '-')}"
        message = re.sub(f"give {flag}\\b", f"tick “{label}”", message).replace(flag, f"“{label}”")
    return for_clinicians(message)


def form_page(chosen: str | None, trouble: Trouble | None = None) -> str:
    """The upload form, with the model and the options that the request had."""
    readable = trouble is None or trouble.status not in (400, 413)
    return render(
        "upload.html",
        models=service().models,
        subject_keys=list(Subject.model_fields),
        chosen=chosen,
        given=request.values if readable else {},
        trouble=trouble and replace(trouble, messages=list(map(on_page, trouble.messages))),
        options=FIELDS,
        saved=service().saved,
        expected_scale=expected_scale,
        max_samples=MAX_REPORTS,
        max_bytes=MAX_BODY_BYTES,
    )
