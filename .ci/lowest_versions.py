"""Prints pip constraints that hold each dependency in pyproject.toml to its lowest version."""

import re
import sys
import tomllib
from pathlib import Path

EXTRAS = ["cluster", "http", "s3"]

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
optional = [each for extra in EXTRAS for each in project["optional-dependencies"][extra]]
for requirement in project["dependencies"] + optional:
    floor = re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)[^;]*(;.*)?", requirement)
    if not floor:
        sys.exit(f"pyproject.toml: write {requirement!r} as name>=version, so that it is tested")
    print(floor.expand(r"\1==\2\3"))
