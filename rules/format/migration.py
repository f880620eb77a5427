"""Bringing whatever an earlier release stored up to date, as it is loaded.

The files themselves are not changed, so their fingerprint and their signature hold.
"""

import html
import json
import re

import numpy as np

from generules.rules.format.documents import Document
from generules.rules.format.schema import RuleFile
from generules.rules.format.validation import Validation, beats_chance

_ENTRY_IN_PAGE = re.compile(r'<meta name="generules-entry" content="([^"]*)">')


def migrated(document: Document) -> Document:
    """Update a rule file. Anything malformed is left as it is, for the schema to name."""
    version, about, checks = (document.get(key) for key in ("format_version", "about", "checks"))
    if version == 1 and isinstance(checks, dict):  # A lead never excuses a failed check.
        kept = {key: limit for key, limit in checks.items() if key != "excusing_lead"}
        document = document | {"checks": kept}
    if version == 2 and isinstance(about, dict) and isinstance(about.get("warnings"), list):
        document = document | {"about": about | {"warnings": list(map(_coded, about["warnings"]))}}
    return document


def _coded(message: object) -> Document:
    """Version 2 saved two kinds of warning, as plain text."""
    code = "written_rules" if "written or edited by hand" in str(message) else "confounded"
    return {"code": code, "message": message}


def json_schema() -> str:
    """Write the published rules.schema.json. It also accepts the files that `migrated` changes."""
    schema = RuleFile.model_json_schema()
    schema["$defs"]["Checks"]["properties"]["excusing_lead"] = {
        "type": ["number", "null"],
        "description": "Version 1 only. It is dropped on loading.",
    }
    warnings = schema["$defs"]["About"]["properties"]["warnings"]["anyOf"][0]
    warnings["items"] = {"anyOf": [warnings["items"], {"type": "string"}]}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2)


def migrated_validation(metrics: Validation) -> Validation:
    """Version 1 did not say whether it had found a signal."""
    if metrics.signal is not None:
        return metrics
    sizes = np.array([each.samples for each in metrics.classes.values() if each.samples] or [1])
    signal = beats_chance(metrics.balanced_accuracy or 0, sizes)
    return metrics.updated(signal=signal)


def migrated_index_entry(page: str) -> Document:
    """A folder of reports of version 2 had no index.json, and each page held its own entry."""
    if not (saved := _ENTRY_IN_PAGE.search(page)):
        raise ValueError("the page is no report of version 2")
    entry = json.loads(html.unescape(saved[1]))
    entry.pop("nameless", None)
    return entry


def migrated_component_code(code: str) -> str:
    """Version 2 filed a measurement's one kind of warning in FHIR under another code."""
    return "replicate_wells" if code == "remark" else code
