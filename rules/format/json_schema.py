"""The published JSON Schema. Running this module prints it afresh."""

import json

from generules.rules.format.migration import admit_earlier_versions
from generules.rules.format.schema import RuleFile


def json_schema() -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    admit_earlier_versions(schema := RuleFile.model_json_schema())
    return json.dumps(dialect | schema, indent=2)


if __name__ == "__main__":
    print(json_schema())
