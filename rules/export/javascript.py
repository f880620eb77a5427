"""A rule file as one ES module, with TypeScript declarations."""

import json
import re
from dataclasses import asdict
from importlib.resources import files

from generules.rules.evaluation.checks import CHECKS, CODES, Check, Need
from generules.rules.evaluation.inspector import Inspector
from generules.rules.format.documents import readable_json
from generules.rules.format.migration import migrated
from generules.rules.ruleset import RuleSet
from generules.rules.text.reasons import general_words

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"(:?)')
_UNSAFE = re.compile("[<>&\u2028\u2029]")


def as_module(rules: RuleSet) -> str:
    messages = {name: general_words(code, rules.file).message for name, code in CODES.items()}
    lists = {name: rows.tolist() for name, rows in rules.engine.layout.gene_lists.items()}
    warnings = json.dumps([warning.model_dump() for warning in rules.warnings])
    return (
        "// A generules model with its evaluator. For research use only.\n\n"
        f'export const fingerprint = "{rules.fingerprint}";\n\n'
        f"export const model = {_literal(readable_json(migrated(rules.document)))};\n\n"
        f"export const warnings = {_literal(warnings)};\n\n"
        f"const messages = {_literal(readable_json(messages))};\n\n"
        f"const geneLists = {json.dumps(lists)};\n\n"
        f"const plan = [\n{_plan(rules.engine.inspector)}];\n\n" + _part("evaluator.js")
    )


def as_declarations(rules: RuleSet) -> str:
    classes = " | ".join(_literal(json.dumps(name)) for name in rules.classes)
    reasons = "".join(f'\n  | "{name}"' for name in CODES)
    return (
        f"// Declarations for the generules model {rules.fingerprint}.\n\n"
        f"export type ClassName = {classes};\nexport type ReasonCode ={reasons};\n\n"
        + _part("evaluator.d.ts")
    )


def _plan(inspector: Inspector) -> str:
    """Write the table of checks with one model's limits, one check to a line."""

    def entry(code: Check | Need) -> dict[str, object]:
        ways = [list(map(asdict, way)) for way in inspector.ways.get(code, ())]
        return {"code": code.name, "ways": ways}

    rows = (
        entry(check)
        | {
            "rejects": check in inspector.rejecting,
            "need": check.need and entry(check.need) | {"genes": check.need.genes},
            "skipped": [list(map(asdict, way)) for way in inspector.skipped.get(check, ())],
            "listed": check in inspector.listed,
        }
        for check in CHECKS
    )
    return "".join(f"  {json.dumps(row)},\n" for row in rows)


def _literal(text: str) -> str:
    """Make JSON mean the same as JavaScript, also inside a script element."""
    # As a plain key, "__proto__" would set the object's prototype.
    text = _STRING.sub(lambda s: '["__proto__"]:' if s[0] == '"__proto__":' else s[0], text.strip())
    return _UNSAFE.sub(lambda mark: f"\\u{ord(mark[0]):04x}", text)


def _part(name: str) -> str:
    return (files("generules.rules.export") / name).read_text(encoding="utf-8")
