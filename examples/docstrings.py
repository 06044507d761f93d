"""Makes a corpus of the docstrings in Python's standard library, labelled by package.

Usage: python examples/docstrings.py FOLDER
"""

import ast
import json
import sys
import sysconfig
import zlib
from pathlib import Path

PACKAGES = [
    "asyncio",
    "email",
    "http",
    "importlib",
    "logging",
    "multiprocessing",
    "unittest",
    "xml",
]
DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef


def docstrings(package):
    for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        if "test" not in path.parts[-3:-1]:
            nodes = ast.walk(ast.parse(path.read_bytes()))
            yield from filter(
                None, (ast.get_docstring(n) for n in nodes if isinstance(n, DOCUMENTED))
            )


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
with open(folder / "train.jsonl", "w") as train, open(folder / "test.jsonl", "w") as test:
    for package in PACKAGES:
        for text in docstrings(package):
            file = train if zlib.crc32(text.encode()) % 5 else test
            print(json.dumps({"text": text, "label": package}), file=file)
