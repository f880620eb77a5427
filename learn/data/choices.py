"""What the user chose about a cohort, and the transform that follows from that and its files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from generules.learn.data.labels import Columns, Labelled
from generules.learn.data.transforms import (
    could_be_counts,
    could_be_logs,
    detect_transform,
    inspected,
)
from generules.rules.errors import InputError
from generules.rules.evaluation.transforms import TRANSFORMS, could_be_cycles
from generules.rules.format.schema import TransformName
from generules.rules.genes.hgnc import are_genes

# Doublings between shallow and deep samples. Less would ask of intensities that vary in brightness.
DEPTH_SPREAD, MOST_COMPARED = 1.3, 500
_NAMED_COUNTS = re.compile(r"(?<![a-z])(raw|read|gene|feature)?counts(?![a-z])")
_NORMALISED = re.compile(r"norm|[ct]pm|pkm|log|vst|tmm")
_ASK = {
    "delta-ct": "These look like Ct values, in which a higher number means less expression. If "
    "they are, give --transform delta-ct{housekeeping}. If they are log-scale expression, give "
    "--transform none.",
    "log2-housekeeping": "These are nCounter counts. To normalise each sample by its housekeepers, "
    "give --transform log2-housekeeping{housekeeping}. If they are normalised already, give "
    "--transform log2.",
}


@dataclass(frozen=True)
class Choices:
    classes: Sequence[str] = ()
    genes: Columns | None = None
    panel: Sequence[str] | None = None
    transform: str = "auto"
    portable: bool = False
    housekeeping: Sequence[str] = ()
    accept_confounding: bool = False
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    decline: Sequence[str] = ()


def chosen_transform(
    parts: Sequence[Labelled], choices: Choices, warnings: list[str]
) -> tuple[TransformName, str]:
    """Return the transform, and the reason for it."""
    given = None if choices.transform == "auto" else choices.transform
    assay = assay_of(parts)
    if choices.portable and assay == "delta-ct" and given != "none":
        raise InputError(
            "These look like Ct values, whose ranks run the wrong way for --portable. Give "
            "--transform delta-ct instead or, if they are log-scale expression, --transform none."
        )
    if assay and not (given or choices.portable):
        named = choices.housekeeping or parts[0].housekeepers
        raise InputError(_ASK[assay].format(housekeeping=" and --housekeeping A,B,C" * (not named)))
    by_housekeepers = given and TRANSFORMS[given].needs_housekeepers and not choices.portable
    if choices.housekeeping and not by_housekeepers:
        raise InputError("--housekeeping goes with --transform delta-ct or log2-housekeeping.")
    if choices.portable:
        if given not in (None, "none"):
            warnings.append(
                f"--transform {given} is not used: it would not change a portable model's ranks."
            )
        return "rank", "a portable model uses only the order of the genes within a sample"
    if not assay:
        return _by_values(parts, given, warnings)
    assert given
    if by_housekeepers and given != assay and any(part.assay for part in parts):
        raise InputError(
            f"--transform {given} would turn this instrument's values upside down. "
            f"Give --transform {assay}."
        )
    if assay == "delta-ct" != given:
        warnings.append(
            f"--transform {given} is used, although these look like Ct values. If they are, "
            "'high' in a rule means less expressed."
        )
    return given, "you chose it"


def assay_of(parts: Sequence[Labelled]) -> str | None:
    """The transform that an instrument's files, or values like Ct, call for."""
    if declared := [part.assay for part in parts if part.assay]:
        return declared[0]
    matrices = (part.profiles.values for part in parts)
    cycles = sum(
        could_be_cycles(inspected(own, np.arange(len(own))[:: 1 + len(own) // 20]))
        for own in matrices
    )
    return "delta-ct" if 2 * cycles >= len(parts) else None


def _by_values(
    parts: Sequence[Labelled], given: str | None, warnings: list[str]
) -> tuple[TransformName, str]:
    found = [detect_transform(part.profiles.values, _why_counts(part)) for part in parts]
    transform = Counter(kind for kind, _ in found).most_common(1)[0][0]
    why = next(reason for kind, reason in found if kind == transform)
    if len({kind == "none" for kind, _ in found}) > 1:
        raise InputError(
            "Some of the files look logged and others do not. Convert them, or use --portable."
        )
    if not given and transform == "log2" and _depths_differ(parts):
        raise InputError(
            "The samples differ in their overall level as sequencing depths do, but the values are "
            "not whole. If they are estimated counts, give --transform log2-cpm. If they are TPM "
            "or intensities, give --transform log2."
        )
    fitting = None, transform, *["log2-housekeeping"] * (transform != "none")
    if given not in fitting and f"give --transform {given}" not in why:
        warnings.append(f"--transform {given} is used, although {why}.")
    counts = TRANSFORMS[given or transform].needs_library_size
    if counts and any((part.profiles.values < 0).any() for part in parts):
        raise InputError(
            f"{given or transform} needs read counts, but some values are negative. Choose another "
            "--transform."
        )
    return (given, "you chose it") if given else (transform, why)


def _depths_differ(parts: Sequence[Labelled]) -> bool:
    """Normalised values of genes have about the same level in every sample."""
    profiles = parts[0].profiles
    values = profiles.values[:MOST_COMPARED, :: 1 + len(profiles.genes) // MOST_COMPARED]
    logged = np.log2(values[:, (values > 0).all(axis=0)])
    if min(logged.shape) < 10 or not are_genes(profiles.genes, profiles.entrez):
        return False
    levels = np.median(logged - logged.mean(axis=0), axis=1)
    return bool(np.ptp(np.percentile(levels, [15, 85])) > DEPTH_SPREAD)


def _why_counts(part: Labelled) -> str | None:
    """Evidence of read counts that does not rest on their zeros, which may be filtered out."""
    profiles = part.profiles
    sizes = profiles.library_size
    if part.counts and not could_be_logs(profiles.values):
        return "the file's format or its heading says that it holds read counts"
    origin = profiles.origin.short.lower() if profiles.origin else ""
    if (
        _NAMED_COUNTS.search(origin)
        and not _NORMALISED.search(origin)
        and not could_be_logs(profiles.values)
    ):
        return "the file's name says that it holds counts"
    if not could_be_counts(profiles.values):
        return None
    if sizes is not None and not np.isnan(sizes).all():
        return "the values are whole numbers, with library sizes"
    if are_genes(profiles.genes, profiles.entrez):
        return (
            "the values are whole numbers with no floor, for genes and not probes, like read counts"
        )
    return None
