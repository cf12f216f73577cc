"""Validates reports against the schema. A key that the schema does not describe is an error too."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

schema, *reports = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
Draft202012Validator.check_schema(schema)
for definition in [schema, *schema["$defs"].values()]:
    if "properties" in definition:
        definition["additionalProperties"] = False
for report in reports:
    Draft202012Validator(schema).validate(report)
