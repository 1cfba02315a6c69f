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

FORMAT = 2
_MARK = "lmpy fit"
_ENDING = "}\n"


def checksum(body: Any, format_number: int = FORMAT) -> str:
    """A hash of the content and not of the bytes, so that an editor's or git's spacing and line ends do no harm."""
    return _hash(json.dumps(body, sort_keys=True, allow_nan=False) if format_number == 1 else _text_of(body))


def _text_of(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _opening(sha256: object) -> str:
    """All that stands before the body."""
    return f'{{"content":"{_MARK}","format":{FORMAT},"sha256":"{sha256}","body":'


def write_document(path: str | os.PathLike[str], body: Any) -> None:
    """Write the file. It takes an older one's place only once it is whole."""
    target = _as_path(path)
    text = _text_of(body)
    draft = None
    try:
        target = target.resolve()
        draft = target.parent / f".{os.urandom(8).hex()}.part"
        with draft.open("x", encoding="ascii", newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(_opening(_hash(text)) + text + _ENDING)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except (OSError, ValueError) as error:
        raise LmpyError(f"cannot save to {path}: {getattr(error, 'strerror', None) or error}") from None
    finally:
        with contextlib.suppress(OSError):
            if draft:
                draft.unlink()


def read_document(path: str | os.PathLike[str]) -> tuple[int, Any]:
    """The file's format number and its body, if its checksum matches."""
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
        if type(number) is int and number >= 1 and document.keys() == {"content", "format", "sha256", "body"}:
            sha256 = document["sha256"]
            body = document["body"]
            if _is_untouched(content, sha256) or sha256 == checksum(body, number):
                return number, body
    raise LmpyError(f"the saved fit {path} was altered after it was saved: its checksum does not match")


def _is_untouched(content: bytes, sha256: object) -> bool:
    """Whether the bytes are still those that were written. That spares printing every number again for the checksum."""
    opening = _opening(sha256).encode()
    return content.startswith(opening) and hashlib.sha256(content[len(opening) : -len(_ENDING)]).hexdigest() == sha256


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise LmpyError(f"'path' must be the name of a file, not a {type(path).__name__}")
    return Path(path).expanduser()
