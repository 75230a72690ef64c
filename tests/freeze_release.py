"""Record a release: ``PYTHONPATH=. python tests/freeze_release.py VERSION``."""

import json
import pickle
import sys
from pathlib import Path

import release_interface
import release_objects


def freeze(folder):
    folder.mkdir()  # fails if it exists: a release is recorded once
    answers = {}
    for name, thing in release_objects.build().items():
        stored = pickle.dumps(thing, protocol=4)
        (folder / f"{name}.pickle").write_bytes(stored)
        answers[name] = release_objects.ask(name, pickle.loads(stored))
    names, signatures = release_interface.describe()
    _write(folder / "answers.json", answers)
    _write(folder / "signatures.json", signatures)
    (folder / "names.json").write_text(json.dumps(names, indent=0) + "\n")


def _write(path, entries):
    lines = [f"{json.dumps(name)}: {json.dumps(entries[name])}" for name in sorted(entries)]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    freeze(Path(__file__).parent / "data" / f"release-{sys.argv[1]}")
