"""Writing the layers' times as a trace, in Chrome's event format, which Perfetto opens."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ulna._layers import Layer

MOST_EVENTS = 1_000_000


class Trace:
    """Steps laid end to end, on a track for each back end. Past MOST_EVENTS it takes no more."""

    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        self._tracks: dict[str, int] = {}
        self._nanoseconds = 0

    def add(self, layer: Layer) -> None:
        if len(self._events) >= MOST_EVENTS:
            return
        start, self._nanoseconds = self._nanoseconds, self._nanoseconds + layer.nanoseconds
        facts = {key: getattr(layer, key) for key in ("operator", "kernel", "multiply_adds")}
        self._events.append(
            {
                "ph": "X",
                "name": layer.name or layer.operator,
                "cat": layer.operator,
                "pid": 1,
                "tid": self._tracks.setdefault(layer.backend, len(self._tracks) + 1),
                "ts": start / 1e3,
                "dur": layer.nanoseconds / 1e3,
                "args": facts | {"bytes": layer.nbytes},
            }
        )

    def recording(self, on_layer: Callable[[Layer], object] | None) -> Callable[[Layer], object]:
        """A callback that adds each layer, and then passes it on."""

        def record(layer: Layer) -> None:
            self.add(layer)
            if on_layer is not None:
                on_layer(layer)

        return record

    def save(self, path: str | os.PathLike[str]) -> str:
        """Gives the path."""
        tracks = [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": number, "args": {"name": backend}}
            for backend, number in self._tracks.items()
        ]
        text = json.dumps({"displayTimeUnit": "ns", "traceEvents": tracks + self._events})
        _replace(Path(path).resolve(), text)
        return os.fspath(path)


def _replace(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():
        raise FileExistsError(f"cannot write {path}: it is not a regular file")
    temporary = path.with_name(f".ulna-{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("x") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            print(text, file=file, flush=True)
            os.fsync(file)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_trace(layers: Iterable[Layer], path: str | os.PathLike[str]) -> None:
    """Writes what a session's `profile` returns for Perfetto. A failure leaves an earlier file."""
    trace = Trace()
    for layer in layers:
        trace.add(layer)
    trace.save(path)
