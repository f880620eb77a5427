"""Bringing a model's files of an earlier format up to date, as they are loaded.

The files themselves are not changed, so their fingerprint and their signature hold.
"""

import numpy as np

from generules.rules.format.documents import Document
from generules.rules.format.validation import Validation, beats_chance


def migrated(document: Document) -> Document:
    """Anything malformed is left as it is, for the schema to name."""
    version, about, checks = (document.get(key) for key in ("format_version", "about", "checks"))
    if version == 1 and isinstance(checks, dict):  # A lead never excuses a failed check.
        kept = {key: limit for key, limit in checks.items() if key != "excusing_lead"}
        document = document | {"checks": kept}
    if version == 2 and isinstance(about, dict) and isinstance(about.get("warnings"), list):
        document = document | {"about": about | {"warnings": list(map(_coded, about["warnings"]))}}
    return document


def migrated_validation(metrics: Validation) -> Validation:
    """Version 1 did not say whether it had found a signal."""
    if metrics.signal is not None:
        return metrics
    sizes = np.array([each.samples for each in metrics.classes.values() if each.samples] or [1])
    signal = beats_chance(metrics.balanced_accuracy or 0, sizes)
    return metrics.model_copy(update={"signal": signal})


def _coded(message: object) -> Document:
    """Version 2 saved two kinds of warning, as plain text."""
    code = "written_rules" if "written or edited by hand" in str(message) else "confounded"
    return {"code": code, "message": message}
