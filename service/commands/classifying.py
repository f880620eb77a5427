"""The commands that apply a model to samples: predict, report and inspect."""

import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from generules.rules.arrays import Floats
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.engine import UNSTATED
from generules.rules.format.writing import check_writable, write_files
from generules.rules.model import Assessment, Model, model_files
from generules.rules.result import batch_warnings, classification
from generules.rules.ruleset import RuleSet
from generules.service.audit import AuditLog
from generules.service.commands import options as o
from generules.service.readers.expression import read_samples
from generules.service.readers.source import Options, Source
from generules.service.summaries import result_rows, result_table
from generules.service.terminal import say, tell_read, tsv, warn

if TYPE_CHECKING:
    from generules.service.subjects import Subject

_IN_A_FOLDER = ".html", ".pdf", ".hl7", ".fhir.json", "index.json"  # how its files' names end


@o.with_flags
def predict(
    model_path: o.ModelPath,
    samples: o.Samples,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write here: JSON if it ends in .json, or else TSV."),
    ] = None,
    as_json: o.AsJson = False,
    explain: Annotated[
        bool, Option("--explain", help="Also give each gene's share of the leading class's lead.")
    ] = False,
    subjects: o.Subjects = None,
    key: o.SignedBy = None,
    audit_log: o.AuditLogFile = None,
    *,
    reading: Options,
) -> None:
    """Classify samples. Prints a table on a terminal, and TSV when piped."""
    model = o.load_model(model_path, key)
    inputs = [*samples, *filter(None, [subjects]), *model_files(model_path)]
    audit = AuditLog(audit_log, inputs) if audit_log else None
    if out:
        check_writable(out, folder=False, inputs=[*inputs, *filter(None, [audit_log])])
        as_json = as_json or out.suffix.lower() == ".json"
    assessment, _ = assess_files(model, samples, reading, subjects, audit)
    answer = classification(model, assessment, explain=explain)
    warn(answer.warnings)
    if not (out or as_json) and sys.stdout.isatty():
        say(result_table(answer.results))
        return
    if as_json:
        text = answer.model_dump_json(indent=2) + "\n"
    else:
        text = tsv(result_rows(answer.results, model.rules.classes, explain))
    if out:
        write_files({out: text})
    else:
        sys.stdout.write(text)


@o.with_flags
def report(
    model_path: o.ModelPath,
    samples: o.Samples,
    out: o.OutFolder,
    pdf: Annotated[bool, Option("--pdf", help="Also write each report as PDF.")] = False,
    fhir: Annotated[bool, Option("--fhir", help="Also write each as a FHIR R4 Bundle.")] = False,
    hl7: Annotated[bool, Option("--hl7", help="Also write each as an HL7 v2.5.1 ORU^R01.")] = False,
    subjects: o.Subjects = None,
    patient_system: o.PatientSystem = None,
    key: o.SignedBy = None,
    audit_log: o.AuditLogFile = None,
    *,
    reading: Options,
) -> None:
    """Write an HTML report for each sample, and an index page for a batch."""
    from generules.service.commands.report_folder import write_reports
    from generules.service.ehr.fhir import check_patient_system
    from generules.service.reports.pages import LACKS_FONT, lacks_font
    from generules.service.reports.sample import sample_reports

    model = o.load_model(model_path, key)
    check_writable(out, folder=True)
    check_patient_system(patient_system)
    if audit_log and audit_log.resolve().parent == out.resolve():
        if audit_log.resolve().name.lower().endswith(_IN_A_FOLDER):
            raise InputError(f"{audit_log}: a report's file could replace it. End it in .jsonl.")
        out.mkdir(parents=True, exist_ok=True)
    inputs = [*samples, *filter(None, [subjects]), *model_files(model_path)]
    audit = AuditLog(audit_log, inputs) if audit_log else None
    assessment, whose = assess_files(model, samples, reading, subjects, audit)
    reports = sample_reports(model, assessment, whose)
    warn(batch_warnings([report.result for report in reports]))
    wanted = {".pdf": pdf, ".fhir.json": fhir or patient_system, ".hl7": hl7}
    endings = [ending for ending in wanted if wanted[ending]]
    say(str(write_reports(reports, out, endings, patient_system)))
    if pdf and (unprinted := [r.result.sample for r in reports if lacks_font(r.whose)]):
        warn([f"{listing(unprinted, 10)}: {LACKS_FONT}"])


@o.with_flags
def inspect(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Expression files.")],
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Also see how they fit this model.")
    ] = None,
    as_json: o.AsJson = False,
    *,
    reading: Options,
) -> None:
    """Show how files would be read: each column's role, the evidence for it, and a preview."""
    from generules.service.commands.inspection import inspect_files, inspection_in_words

    sources = [Source.at(path, reading) for path in files]
    inspections = inspect_files(sources, RuleSet.load(model) if model else None)
    if as_json:
        print(inspections.model_dump_json(indent=2))
    else:
        say("\n\n".join(map(inspection_in_words, inspections.files)))


def assess_files(
    model: Model,
    paths: list[Path],
    reading: Options,
    table: Path | None = None,
    audit: AuditLog | None = None,
    tumour_content: Floats = UNSTATED,
) -> "tuple[Assessment, list[Subject]]":
    """Read, evaluate and log samples. Also returns whose each is, from any `table` of subjects."""
    batch = read_samples([Source.at(path, reading) for path in paths], model.rules)
    whose: list[Subject] = []
    if table:
        from generules.service.subject_table import read_subjects
        from generules.service.subjects import tumour_contents

        batch, whose = read_subjects(Source.at(table), batch)
        tumour_content = tumour_contents(whose)
    assessment = model.assess(batch, tumour_content)
    tell_read(assessment.files)
    if audit:
        audit.record(secrets.token_hex(8), model, assessment)
    return assessment, whose
