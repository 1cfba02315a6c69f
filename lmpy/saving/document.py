"""The file: a format number, a checksum and a body of plain JSON."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from lmpy.errors import LmpyError

FORMAT = 1
_MARK = "lmpy fit"


def checksum(body: Any) -> str:
    """Of the content, so that an editor's or git's other spacing and line ends do no harm."""
    return hashlib.sha256(json.dumps(body, sort_keys=True, allow_nan=False).encode()).hexdigest()


def write_document(path: str | os.PathLike[str], body: Any) -> None:
    """The new file takes the old one's place only once it is whole."""
    target = _as_path(path)
    text = json.dumps(
        {"content": _MARK, "format": FORMAT, "sha256": checksum(body), "body": body}, separators=(",", ":")
    )
    draft = None
    try:
        target = target.resolve()
        draft = target.parent / f".{os.urandom(8).hex()}.part"
        with draft.open("x", encoding="ascii") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except (OSError, ValueError) as error:
        raise LmpyError(f"cannot save to {path}: {getattr(error, 'strerror', None) or error}") from None
    finally:
        with contextlib.suppress(OSError):
            if draft:
                draft.unlink()


def read_document(path: str | os.PathLike[str]) -> Any:
    source = _as_path(path)
    try:
        content = source.read_bytes()
    except (OSError, ValueError) as error:
        raise LmpyError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        if _MARK.encode() in content[:100]:
            raise LmpyError(f"the saved fit {path} is cut off or damaged; save it again") from None
        document = None
    if not isinstance(document, dict) or document.get("content") != _MARK:
        raise LmpyError(f"{path} is no fit that was written by fit.save(). For data, such as R's .rds, use read_data")
    if type(number := document.get("format")) is int and number > FORMAT:
        raise LmpyError(f"{path} has format {number}, and this lmpy reads up to format {FORMAT}; use a newer lmpy")
    with contextlib.suppress(ValueError, RecursionError):
        if type(number) is int and number == FORMAT and document.get("sha256") == checksum(document.get("body")):
            return document.get("body")
    raise LmpyError(f"the saved fit {path} was altered after it was saved: its checksum does not match")


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise LmpyError(f"'path' must be the name of a file, not a {type(path).__name__}")
    return Path(path).expanduser()
