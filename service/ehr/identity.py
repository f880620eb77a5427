"""Which results are versions of one another, so that the later one replaces the earlier."""

import hashlib

import numpy as np

from generules.service.reports.sample import SampleReport
from generules.service.subjects import Subject


def result_key(report: SampleReport) -> str:
    """The same for results of one patient, specimen, order and model, and for no others.

    A model is known by its fingerprint, since two may have one name. A sample's name is no proof
    of its specimen, since wells repeat on each plate. So where the ids leave any doubt, a result
    shares its key only with another report on the very same measurement.
    """
    subject, sample = report.subject or Subject(), report.result.sample
    facts: list[object] = [report.result.fingerprint, subject.specimen_id, subject.order_id]
    facts.append(subject.patient_id or (subject.patient, report.file_name))
    # A control keeps its ids from run to run, and each run's result must stay.
    is_identified = subject.patient_id and subject.specimen_id and not subject.control
    if not is_identified or sample in report.siblings:
        values = np.nan_to_num(report.workings.raw, nan=np.inf).tolist()
        facts += [sample, subject.collected, report.workings.library_size, values]
    elif report.siblings:  # Two blocks of a specimen may disagree, so both results stand.
        facts.append(sample)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]  # HL7's OBR-3 holds 22.
