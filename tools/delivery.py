"""Bring a folder up to date without touching what someone has changed or added there."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path

from tools.atomic import write_atomically
from tools.errors import BookError

_RECORD = ".written.json"
_MOST_NAMED = 12


def deliver(staging: Path, target: Path, *, spare: Collection[str] = ()) -> None:
    """Move the files of ``staging`` into ``target``, and name those that had to be left.

    A file is replaced or removed only if it is as an earlier delivery wrote it. One whose name
    begins with an entry of ``spare`` is never removed.
    """
    record = _read_record(target / _RECORD)
    fresh = {
        path.relative_to(staging).as_posix(): _digest(path)
        for path in staging.rglob("*")
        if path.is_file()
    }
    kept = []
    for name in sorted(fresh.keys() | record.keys()):
        path = target / name
        if path.exists() and _digest(path) not in (record.get(name), fresh.get(name)):
            kept.append(name)
        elif name in fresh:
            path.parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(path)
            record[name] = fresh[name]
        elif not name.startswith(tuple(spare)):
            _remove(path, target)
            del record[name]
    write_atomically(target / _RECORD, json.dumps(record, indent=1, sort_keys=True))
    if kept:
        more = f"\n  and {len(kept) - _MOST_NAMED} more" if len(kept) > _MOST_NAMED else ""
        print(
            f"These files in {target} have been changed, and are left as they are. "
            "For a fresh copy of one, move it away and run this again.\n  "
            + "\n  ".join(kept[:_MOST_NAMED])
            + more
        )


def _read_record(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BookError(f"{path} is damaged. Delete it; every other file is then kept.") from error


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:20] if path.is_file() else "a folder"


def _remove(path: Path, root: Path) -> None:
    path.unlink(missing_ok=True)
    for folder in path.parents:
        if folder == root or not folder.is_dir() or any(folder.iterdir()):
            break
        folder.rmdir()
