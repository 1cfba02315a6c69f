"""`save` and `load`. The records are imported on first use, which keeps `import lmpy` quick."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from lmpy.data.binding import snapshot
from lmpy.errors import warn


def save(model: Any, path: str | os.PathLike[str]) -> None:
    from lmpy.models.saved import SavedModel
    from lmpy.saving.document import write_document
    from lmpy.saving.records import to_plain

    write_document(path, to_plain(SavedModel.of(model)))


def load(path: str | os.PathLike[str], env: Mapping[str, Any] | None = None) -> Any:
    """The model that `fit.save` wrote to `path`. Loading runs no code.

    `env` gives again the Python functions that the formula calls. The model prints, predicts and tests as it did;
    whatever needs its rows says so.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lm("mpg ~ wt", dataset("mtcars")).save(f"{folder}/fit.json")
    ...     load(f"{folder}/fit.json").predict({"wt": [2.62]}).round(2).tolist()
    [23.28]
    """
    from lmpy.models.saved import SavedModel
    from lmpy.saving import format_1
    from lmpy.saving.document import read_document
    from lmpy.saving.records import from_plain, refusing

    format_number, body = read_document(path)
    given = snapshot({} if env is None else env)
    with refusing(f"the saved fit {path}"):
        model = from_plain(format_1.upgraded(body) if format_number == 1 else body, SavedModel).restored(given)
        str(model)
        troubles = [message for fit in model._fits[:1] for message in fit.trouble]
    for message in troubles:
        warn(message)
    return model
