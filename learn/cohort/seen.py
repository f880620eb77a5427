"""Telling the patients that a model was trained or bridged on, by their ids and their values."""

import hashlib
import hmac
from collections.abc import Sequence
from itertools import compress

import numpy as np
from sklearn.metrics.pairwise import nan_euclidean_distances

from generules.learn.cohort.labels import Label, class_key
from generules.learn.cohort.patients import SERIAL_ID, barcode_in
from generules.learn.listener import Warn
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.private import PatientDigests
from generules.rules.model import Model, gathered
from generules.rules.text.wording import counted

# A sample has been seen if its distance to a known one is under this share of the usual distance
# between known neighbours, which allows for a file that was rounded. With fewer than ENOUGH_GENES,
# two samples come near by chance, so the share shrinks.
NEAR_IF_SEEN, ENOUGH_GENES = 0.2, 6
# If more than this share of the known serial ids have another class now, they are other people's.
# A lower share would let a few corrected labels pass training patients off as new.
RELABELLED = 0.2


def seen_patients(
    model: Model, names: list[str], labels: list[Label], copied: Bools, patients: Ints, warn: Warn
) -> tuple[Bools, Bools]:
    """Mark the samples of patients that a model has seen, and any others that may be such.

    `copied` marks the samples that the model knows by their values.
    """
    if not model.seen_samples:
        warn(
            "Samples that the model was trained or bridged on cannot be told by their values "
            "without its folder's damc.json or bridging.json. Leave them out yourself."
        )
    by_ids, unsure = np.any([_by_id(ids, names, labels) for ids in model.patients], axis=0)
    seen = np.isin(patients, patients[copied | by_ids])
    remedy = "If they are other people with the same ids, name their study in a column 'study'."
    if seen.all():
        advice = "" if copied.all() else f" {remedy}"
        raise InputError(
            f"The model was trained or bridged on all {len(seen)} of these samples, or on their "
            f"patients, so they cannot test it. Give other samples.{advice}"
        )
    for marked, whom, advice in (
        (copied, "them", ""),
        (seen & ~copied, "patients with their ids", f" {remedy}"),
    ):
        if left_out := list(compress(names, marked)):
            warn(
                f"Left out, because the model was trained or bridged on {whom}: "
                f"{counted(len(left_out), 'sample')}, {listing(left_out, 10)}.{advice}"
            )
    return seen, unsure & ~seen


def _ids(name: str, label: Label) -> set[str]:
    ids = {barcode_in(patient) or patient for patient in label.patients}
    return {*ids, barcode_in(name) or ""} - {""}


def _digest(salt: str, *parts: str) -> str:
    return hmac.digest(salt.encode(), "\n".join(parts).encode(), "sha256").hex()[:32]


def digests_of(names: Sequence[str], labels: Sequence[Label], values: Floats) -> PatientDigests:
    """The salt comes from a sample's values, so it is private, and the same in every run."""
    salt, digests = hashlib.sha256(values[:1].tobytes()).hexdigest()[:32], set[str]()
    ids = list(map(_ids, names, labels))
    for own, label in zip(ids, labels, strict=True):
        for detail in (), ("class", class_key(label.name)), ("study", label.study.casefold()):
            digests.update(_digest(salt, patient, *detail) for patient in own)
    return PatientDigests(salt=salt, complete=all(ids), digests=sorted(digests))


def _by_id(known: PatientDigests, names: list[str], labels: list[Label]) -> tuple[Bools, Bools]:
    """Mark the samples of known patients, and those for which the ids cannot settle it.

    A barcode or a long id is enough. A serial id is too, unless its study or classes differ.
    """
    digests = set(known.digests)

    def is_known(ids: set[str], *detail: str) -> bool:
        return any(_digest(known.salt, patient, *detail) in digests for patient in ids)

    named, certain, serial, same_class, same_study = np.zeros((5, len(labels)), bool)
    for k, (name, label) in enumerate(zip(names, labels, strict=True)):
        ids = _ids(name, label)
        short = set(filter(SERIAL_ID.fullmatch, ids))
        named[k], certain[k], serial[k] = bool(ids), is_known(ids - short), is_known(short)
        same_class[k] = is_known(short, "class", class_key(label.name))
        same_study[k] = not label.study or is_known(short, "study", label.study.casefold())
    likely = serial & same_study
    coincidence = np.sum(likely & ~same_class) > max(RELABELLED * likely.sum(), 1)
    return certain | (likely & (not coincidence)), serial | ~named | (not known.complete)


def seen_by_values(model: Model, tables: Sequence[Profiles], evaluation: Evaluation) -> Bools:
    marks = np.zeros(len(evaluation.status), bool)
    for known in model.seen_samples:
        raw = gathered(model.matcher_of(known), tables)
        values = model.rules.engine.to_unit(raw, evaluation.raw, evaluation.library_size)
        marks |= _among(values.T, np.array(known.rows))
    return marks


def _among(values: Floats, rows: Floats) -> Bools:
    centre, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-9
    values, rows = (values - centre) / spread, (rows - centre) / spread
    apart = nan_euclidean_distances(rows)
    np.fill_diagonal(apart, np.inf)
    usual = min(np.median(apart.min(axis=1)), np.sqrt(rows.shape[1]))
    measured = np.count_nonzero(~np.isnan(values), axis=1)
    limit = usual * NEAR_IF_SEEN ** np.maximum(ENOUGH_GENES / np.maximum(measured, 1), 1)
    nearest = nan_euclidean_distances(values.clip(-1e6, 1e6), rows).min(axis=1)
    return nearest <= limit + 1e-5
