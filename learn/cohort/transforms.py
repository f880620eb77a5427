"""Choosing the transform that suits a cohort, from its files and values. No label is seen."""

from collections.abc import Sequence

import numpy as np

from generules.learn.cohort.cohort import inspected
from generules.learn.cohort.labels import Labelled
from generules.learn.listener import Warn
from generules.learn.parameters import Parameters
from generules.rules.arrays import Floats
from generules.rules.errors import InputError
from generules.rules.evaluation.transforms import HIGHEST_LOG, TRANSFORMS, could_be_cycles
from generules.rules.format.schema import Measurement, TransformName
from generules.rules.genes.hgnc import are_genes

# Samples whose levels differ by this many doublings may be counts of different depths, so the user
# is asked. A lower limit would ask about intensities that merely vary in brightness.
DEPTH_SPREAD = 1.3
MOST_COMPARED = 500  # So many samples and genes show that, and more would only cost time.
FLOORED = 0.02  # An array puts more than this share of its values on its floor. Counts do not.
_ONE_MEASUREMENT = "Give one study's files in one measurement, or use `portable`."
_ASK = {
    "delta-ct": "These look like Ct values, in which a higher number means less expression. If "
    "they are, give `transform=delta-ct`{housekeeping}. If they are log-scale expression, give "
    "`transform=none`.",
    "log2-housekeeping": "These are nCounter counts. To normalise each sample by its housekeepers, "
    "give `transform=log2-housekeeping`{housekeeping}. If they are normalised already, give "
    "`transform=log2`.",
}


def measurement_of(parts: Sequence[Labelled]) -> Measurement | None:
    """Return the measurement that the files name, if any does. No transform suits two."""
    files = {measurement: _name(part) for part in parts for measurement in part.holds}
    if len(files) > 1:
        each = ", and ".join(f"{files[kind]} holds {kind}" for kind in sorted(files))
        raise InputError(f"The measurements differ: {each}. {_ONE_MEASUREMENT}")
    return next(iter(files), None)


def _name(part: Labelled) -> str:
    return part.profiles.origin.short if part.profiles.origin else "a table"


def chosen_transform(
    parts: Sequence[Labelled], parameters: Parameters, warn: Warn
) -> tuple[TransformName, str]:
    """Return the transform, and the reason for it."""
    chosen = None if parameters.transform == "auto" else parameters.transform
    assay = assay_of(parts)
    if parameters.portable and assay == "delta-ct" and chosen != "none":
        raise InputError(
            "These look like Ct values, whose ranks run the wrong way for `portable`. Give "
            "`transform=delta-ct` instead or, if they are log-scale expression, `transform=none`."
        )
    if assay and not (chosen or parameters.portable):
        named = parameters.housekeeping or parts[0].housekeepers
        raise InputError(
            _ASK[assay].format(housekeeping="" if named else " and `housekeeping=A,B,C`")
        )
    by_housekeepers = chosen and TRANSFORMS[chosen].needs_housekeepers and not parameters.portable
    if parameters.housekeeping and not by_housekeepers:
        raise InputError("`housekeeping` goes with `transform=delta-ct` or log2-housekeeping.")
    if parameters.portable:
        if chosen not in (None, "none"):
            raise InputError("`portable` uses only ranks, so leave out `transform`.")
        return "rank", "a portable model uses only the order of the genes within a sample"
    if not assay:
        return _by_values(parts, chosen, warn)
    assert chosen
    if by_housekeepers and chosen != assay and any(part.assay for part in parts):
        raise InputError(
            f"`transform={chosen}` would turn this instrument's values upside down. "
            f"Give `transform={assay}`."
        )
    if assay == "delta-ct" != chosen:
        warn(
            f"`transform={chosen}` is used, although these look like Ct values. If they are, "
            "'high' in a rule means less expressed."
        )
    return chosen, "you chose it"


def suits(transform: str, parts: Sequence[Labelled]) -> bool:
    """Say whether a study's values are of the kind that a transform is for."""
    if transform == "auto":
        return False
    if assay := assay_of(parts):
        return transform in (assay, "none" if assay == "delta-ct" else "log2")
    detected = {_detected(part)[0] for part in parts}
    # Estimated counts look like TPM, unless their file says what it holds.
    estimated = "log2" in detected and not any(part.holds for part in parts)
    return transform in detected or (transform == "log2-cpm" and estimated)


def assay_of(parts: Sequence[Labelled]) -> str | None:
    """Return the transform that an instrument's files, or values like Ct, call for."""
    if declared := [part.assay for part in parts if part.assay]:
        return min(declared)
    some = (part.profiles.values[:: 1 + len(part.labels) // 20] for part in parts)
    cycles = sum(could_be_cycles(inspected(values)) for values in some)
    return "delta-ct" if 2 * cycles >= len(parts) else None


def _by_values(
    parts: Sequence[Labelled], chosen: str | None, warn: Warn
) -> tuple[TransformName, str]:
    detected = list(map(_detected, parts))
    transform, why = min(detected)
    if len({kind == "none" for kind, _ in detected}) > 1:
        raise InputError(
            "Some of the files look logged and others do not. Convert them, or use `portable`."
        )
    files = {kind: _name(part) for part, (kind, _) in zip(parts, detected, strict=True)}
    if len(files) > 1:
        # Estimated counts look like TPM, so the user may vouch for files that name nothing.
        if chosen != "log2-cpm" or measurement_of(parts) not in (None, "counts"):
            raise InputError(
                f"{files['log2-cpm']} seems to hold read counts, and {files['log2']} does not. "
                f"{_ONE_MEASUREMENT} If both hold counts, give `transform=log2-cpm`."
            )
        transform = chosen
    if not chosen and transform == "log2" and any(map(_depths_differ, parts)):
        raise InputError(
            "The samples differ in their overall level as sequencing depths do, but the values are "
            "not whole. If they are estimated counts, give `transform=log2-cpm`. If they are TPM "
            "or intensities, give `transform=log2`."
        )
    fitting = (None, "none") if transform == "none" else (None, transform, "log2-housekeeping")
    if chosen not in fitting and f"give `transform={chosen}`" not in why:
        warn(f"`transform={chosen}` is used, although {why}.")
    counts = TRANSFORMS[chosen or transform].needs_library_size
    if counts and any((part.profiles.values < 0).any() for part in parts):
        raise InputError(
            f"{chosen or transform} needs read counts, but some values are negative. "
            "Choose another `transform`."
        )
    return (chosen, "you chose it") if chosen else (transform, why)


def _detected(part: Labelled) -> tuple[TransformName, str]:
    transform, why = _as_counts(part) or detect_transform(part.profiles.values)
    if transform == "log2-cpm" and part.holds and "counts" not in part.holds:
        return "log2", f"the file says that it holds {min(part.holds)}"
    return transform, why


def _depths_differ(part: Labelled) -> bool:
    """Normalised values of genes have about the same level in every sample."""
    profiles = part.profiles
    values = profiles.values[:MOST_COMPARED, :: 1 + len(profiles.genes) // MOST_COMPARED]
    logged = np.log2(values[:, (values > 0).all(axis=0)])
    if part.holds or min(logged.shape) < 10 or not are_genes(profiles.genes, profiles.entrez):
        return False
    levels = np.median(logged - logged.mean(axis=0), axis=1)
    return bool(np.ptp(np.percentile(levels, [15, 85])) > DEPTH_SPREAD)


def _as_counts(part: Labelled) -> tuple[TransformName, str] | None:
    """Look for evidence of read counts other than their zeros, which may be filtered out."""
    profiles, sizes = part.profiles, part.profiles.library_size
    if "counts" in part.holds:
        return "log2-cpm", "the file's format, heading or name says that it holds read counts"
    # Counts are whole, and pass any log scale. An array's are negative, or pile up at a floor.
    values = inspected(profiles.values)
    floored = values.min() > 1 and np.mean(values == values.min()) > FLOORED
    if values.min() < 0 or values.max() <= HIGHEST_LOG or floored or (values % 1).any():
        return None
    if sizes is not None and not np.isnan(sizes).all():
        return "log2-cpm", "the values are whole numbers, with library sizes"
    why = "the values are whole numbers with no floor, for genes and not probes, like read counts"
    return ("log2-cpm", why) if are_genes(profiles.genes, profiles.entrez) else None


def detect_transform(matrix: Floats) -> tuple[TransformName, str]:
    """Return the transform that suits (samples, genes) values, and the reason."""
    values = inspected(matrix)
    top, median = float(np.percentile(values, 99.9)), np.median(values)
    if values.min() > 0 and 0.5 < median < 2 and top > 8 * median:
        return "log2", "the values lie around 1 with a long upper tail, like unlogged ratios"
    if top < HIGHEST_LOG:
        return "none", f"nearly all values are under {top:.3g}, so they are on a log scale already"
    whole = np.mean(values[values > 0] % 1 == 0)
    if values.min() == 0 and np.mean(values == 0) >= 0.01 and whole > 0.5:
        return "log2-cpm", "the values are whole numbers with many zeros, like read counts"
    if np.mean(values > 0) < 0.55 and values.min() < -top / 3:
        return "none", "the values spread evenly around zero, so they have no logarithm"
    if whole == 1:
        return "log2", (
            f"values reach {top:,.0f} and, though they are whole numbers, nothing else says that "
            "they are read counts (if they are, give `transform=log2-cpm`)"
        )
    return "log2", f"values reach {top:,.0f}, like unlogged intensities or TPM"
