"""The routes for people with a browser."""

import io

from flask import Blueprint, Response, g, request, send_file

from generules.rules.describing.reasons import expected_scale
from generules.rules.model import Model
from generules.service.readers.samples import read_samples
from generules.service.readers.source import Source
from generules.service.reports.batch import batch_page, report_page
from generules.service.reports.folder import file_stem
from generules.service.reports.pages import render
from generules.service.reports.pdf import as_pdf
from generules.service.reports.sample import sample_reports
from generules.service.subjects.subject import Subject
from generules.service.web.downloads import Downloads, Ticket
from generules.service.web.example import example_table
from generules.service.web.inputs import MAX_REPORTS, QUICK_REPORTS, request_samples
from generules.service.web.problems import MAX_BODY_BYTES, Trouble
from generules.service.web.state import service

browser = Blueprint("browser", __name__)


@browser.get("/")
def upload_page() -> str:
    return form_page(service().address(_chosen_model()))


@browser.post("/")
def upload() -> str:
    g.chosen = model = _chosen_model()
    given = request_samples(request, model.rules, MAX_REPORTS, QUICK_REPORTS)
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
    if printed:
        return send_file(
            io.BytesIO(as_pdf([page])), as_attachment=True, download_name=f"{stem}.pdf"
        )
    return send_file(io.BytesIO(page.encode()), as_attachment=True, download_name=f"{stem}.html")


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
    name = request.form.get("model", request.args.get("model", service().given[0].name))
    return service().model(name)


def _example(model: Model) -> bytes:
    real = service().example
    return real.read_bytes() if real else example_table(model.rules).encode()


def form_page(chosen: str | None, trouble: Trouble | None = None) -> str:
    """The upload form, with the model and the options that the request had."""
    readable = trouble is None or trouble.status not in (400, 413)
    return render(
        "upload.html",
        models=service().models,
        subject_keys=list(Subject.model_fields),
        chosen=chosen,
        given=request.values if readable else {},
        trouble=trouble,
        expected_scale=expected_scale,
        max_samples=MAX_REPORTS,
        max_bytes=MAX_BODY_BYTES,
    )
