"""Bringing a rule file of an earlier format up to date, as it is loaded.

The file itself is not changed, so its fingerprint and its signature hold.
"""

from generules.rules.format.documents import Document


def migrated(document: Document) -> Document:
    """Anything malformed is left as it is, for the schema to name."""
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


def admit_earlier_versions(schema: Document) -> None:
    """Widen the JSON Schema, so that it also passes the files that `migrated` changes."""
    parts = schema["$defs"]
    parts["Checks"]["properties"]["excusing_lead"] = {
        "type": ["number", "null"],
        "description": "Version 1 only. It is dropped on loading.",
    }
    warnings = parts["About"]["properties"]["warnings"]["anyOf"][0]
    warnings["items"] = {"anyOf": [warnings["items"], {"type": "string"}]}
