"""The routes for a browser. The service keeps nothing, so a download sends its sample back."""

import base64
import io
import re
from dataclasses import replace
from typing import Self

import numpy as np
from flask import Blueprint, Response, g, request, send_file

from generules.rules.errors import InputError
from generules.rules.evaluation.samples import Origin, Profiles
from generules.rules.format.documents import parse_document, validated
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.model import Model
from generules.rules.text.reasons import expected_scale
from generules.service.readers.expression import read_samples
from generules.service.readers.source import Source, stem
from generules.service.reports.batch import batch_page, file_stem, report_page
from generules.service.reports.pages import as_pdf, can_print, render
from generules.service.reports.sample import SampleReport, for_clinicians, sample_reports
from generules.service.subjects import Subject
from generules.service.summaries import result_rows
from generules.service.terminal import tsv
from generules.service.web.errors import MAX_BODY_BYTES, ServiceError
from generules.service.web.inputs import MAX_REPORTS, QUICK_REPORTS, request_samples, reworded
from generules.service.web.state import example_table, service

MAX_TICKET_BYTES = 2_000_000  # far above the largest model's genes

browser = Blueprint("browser", __name__)
# The form's fields for reading a file, by the names of the commands' options.
FIELDS = {
    "samples_in": "Samples are in",
    "gene_column": "Column of gene ids",
    "value_column": "Measurement to read",
    "sheet": "Sheet of a workbook",
    "layer": "Layer of an AnnData file",
    "reference_lane": "Reference lane of a PlexSet run",
    "entrez": "Bare numbers are Entrez ids",
}


class Ticket(Record):
    """All that is needed to write one sample's report again."""

    fingerprint: str
    sample: str
    subject: Subject
    values: str  # of the model's measured genes, as float64 in base64, which is short and exact
    file_ids: dict[str, str]  # of the genes that the report shows
    library_size: float | None
    file: str | None
    summary: str
    table: str = ""  # the name of the table of subjects
    warnings: list[ResultWarning]  # Some came from its file or its batch, which are gone.

    @classmethod
    def of(cls, report: SampleReport) -> Self:
        return cls(
            fingerprint=report.result.fingerprint,
            sample=report.result.sample,
            subject=report.subject,
            values=base64.b64encode(report.workings.measured.astype("<f8").tobytes()).decode(),
            file_ids=report.workings.shown_ids,
            library_size=report.workings.library_size,
            file=report.file_name or None,
            summary=report.how_read,
            table=report.table_name,
            warnings=report.result.warnings,
        )

    @classmethod
    def read(cls, text: str) -> Self:
        if len(text) > MAX_TICKET_BYTES:
            raise InputError("The download's request is too large.")
        source = "The download's request"
        return validated(cls, parse_document(text.encode(), source, max_depth=3), source)

    def report(self, model: Model) -> SampleReport:
        try:
            values = np.frombuffer(base64.b64decode(self.values), "<f8")[None]
        except ValueError:
            raise InputError("The download's request is not valid.") from None
        if self.fingerprint != model.rules.fingerprint or values.size != len(model.measured_genes):
            raise InputError("The model has changed since these results. Upload the file again.")
        file = self.file or ""
        origin = Origin(file, self.summary, "/" in file, subjects=self.table) if file else None
        profiles = Profiles(
            [self.sample],
            model.measured_genes,
            values,
            np.array([self.library_size], float),
            origin=origin,
            warnings={0: self.warnings},
        )
        assessment = service().assess(model, [profiles], [self.subject], again=True)
        assessment = replace(assessment, rules=replace(assessment.rules, file_ids=[self.file_ids]))
        return sample_reports(model, assessment, [self.subject])[0]


def _results_page(reports: list[SampleReport]) -> str:
    """The batch's page, with its downloads."""
    first = reports[0]
    file, *others = dict.fromkeys(report.file_name for report in reports)
    files = file_stem(stem(file)) + (f"-and-{len(others)}-more" if others else "")
    downloads = {
        "table": _table_address(reports),
        "table_name": f"results-{files}-{file_stem(first.model.name)}-{first.issued:%Y-%m-%d}.tsv",
        "address": service().address(first.model),
        "pdf": can_print(),
        "stem": saved_name,
        "ticket": lambda report: Ticket.of(report).model_dump_json(),
    }
    return batch_page(reports, downloads=downloads)


def _table_address(reports: list[SampleReport]) -> str:
    """A data URL of the batch's table, as `predict` writes it, with any subjects."""
    rows = result_rows([report.result for report in reports], reports[0].model.rules.classes)
    if any(report.table_name or report.subject.entries for report in reports):
        rows[0] += [*Subject.model_fields, "file", "subjects_table"]
        for row, report in zip(rows[1:], reports, strict=True):
            row += ["" if value is None else str(value) for _, value in report.subject]
            row += [report.file_name, report.table_name]
    encoded = base64.b64encode(tsv(rows).encode("utf-8-sig")).decode()  # as Excel needs it
    return f"data:text/tab-separated-values;charset=utf-8;base64,{encoded}"


def saved_name(report: SampleReport) -> str:
    """Its file's name comes first, because every plate has a well A01."""
    file, sample = stem(report.file_name), report.result.sample
    names = [sample] if not file or file in sample.split("/") else [file, sample]
    return "-".join(map(file_stem, names))


@browser.get("/")
def upload_page() -> str:
    undecided = "model" not in request.args and len(service().models) > 1
    return form_page(None if undecided else service().address(_chosen_model()))


@browser.post("/")
def upload() -> str:
    g.chosen = model = _chosen_model()
    batch, subjects = request_samples(request, model.rules, MAX_REPORTS, QUICK_REPORTS)
    return _results_page(service().reports(model, reworded(batch, on_page), subjects))


@browser.post("/download")
def download() -> Response:
    g.chosen = model = _chosen_model()
    if printed := request.form.get("as") == "pdf":
        service().queue.enter()
    report = Ticket.read(request.form.get("ticket", "")).report(model)
    page = report_page(report)
    if request.form.get("as") == "page":
        return Response(page)
    data, ending = (as_pdf([page]), "pdf") if printed else (page.encode(), "html")
    name = f"{saved_name(report)}.{ending}"
    return send_file(io.BytesIO(data), as_attachment=True, download_name=name)


@browser.get("/review")
def review() -> Response:
    from generules.service.reports.review import review_page  # slow to import

    model = _chosen_model()
    service().queue.enter()
    # The page states its own policy, which allows its own script.
    headers = {"Content-Security-Policy": "frame-ancestors 'none'"}
    return Response(review_page(model), headers=headers)


@browser.get("/example")
def example_reports() -> str:
    """They are nobody's results, so they are neither logged nor counted."""
    model = _chosen_model()
    batch = read_samples([Source("example.tsv", _example(model))], model.rules)
    if len(batch[0].samples) > 2 * QUICK_REPORTS:
        service().queue.enter()
    return _results_page(sample_reports(model, model.assess(batch)))


@browser.get("/example.tsv")
def example_file() -> Response:
    data = io.BytesIO(_example(_chosen_model()))
    return send_file(data, "text/tab-separated-values", True, download_name="example.tsv")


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


def form_page(chosen: str | None, problem: ServiceError | None = None) -> str:
    """The upload form, with the model and the options that the request had."""
    readable = problem is None or problem.status not in (400, 413)
    return render(
        "upload.html",
        models=service().models,
        subject_keys=list(Subject.model_fields),
        chosen=chosen,
        entered=request.values if readable else {},
        problem=problem and replace(problem, messages=list(map(on_page, problem.messages))),
        options=FIELDS,
        on_page=on_page,
        saved=service().saved,
        expected_scale=expected_scale,
        max_samples=MAX_REPORTS,
        max_bytes=MAX_BODY_BYTES,
    )
