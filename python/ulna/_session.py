"""InferenceSession: a model, planned and ready to run."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ulna import _native
from ulna._errors import InvalidArgumentError
from ulna._layers import Layer, observer_for
from ulna._signatures import Feed, Signature, index_signatures
from ulna._tensors import TensorInfo


class _Recipe(NamedTuple):
    """The arguments of `_native.create_plan`: all that another process needs to make the plan."""

    source: bytes
    is_path: bool
    threads: int
    backends: str | None
    precision: str
    disabled_rewrites: str | None
    input_shapes: tuple[tuple[str, tuple[int | None, ...]], ...]


def _joined(names: str | Iterable[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)


class InferenceSession:
    """A model, from a path or from bytes, planned and ready to run.

    A path is mapped into memory: while the session lives, replace the file only by renaming.

    Threads may share a session; their runs take turns. `copy.copy` gives a session that runs beside
    this one on the same weights. A copy, an unpickled session and one in a forked child all start
    from the model's first recurrent state.

    Args:
        backends: in order of preference; "cpu" by default.
        threads: the caller's included; by default one for each processor that the process may use.
        precision: how few bits may hold float32 values: "fp32", "fp16", "bf16" or "tf32".
        disabled_rewrites: names from `rewrite_names()`, or "all".
        input_shapes: shapes by input name, in place of the model's own. A dimension given as None
            may change from run to run.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes | bytearray | memoryview,
        *,
        backends: str | Iterable[str] | None = None,
        threads: int | None = None,
        precision: str = "fp32",
        disabled_rewrites: str | Iterable[str] | None = None,
        input_shapes: Mapping[str, Iterable[int | None]] | None = None,
    ) -> None:
        if threads is not None and threads < 0:
            raise InvalidArgumentError(f"{threads} threads were asked for")
        if isinstance(model, str | os.PathLike):
            source, is_path = os.fsencode(Path(model).absolute()), True
        else:
            source, is_path = model if type(model) is bytes else bytes(memoryview(model)), False
        shapes = tuple((name, tuple(shape)) for name, shape in (input_shapes or {}).items())
        self.__setstate__(
            _Recipe(
                source,
                is_path,
                threads or 0,
                _joined(backends),
                precision,
                _joined(disabled_rewrites),
                shapes,
            )
        )

    @property
    def threads(self) -> int:
        return self._threads

    @property
    def instruction_set(self) -> str:
        """What `cpu` uses, such as "avx2"; ULNA_MAX_ISA caps it when the session is made."""
        return self._instruction_set

    def get_inputs(self, signature: str | None = None) -> list[TensorInfo]:
        return list(self._signatures[signature].inputs.tensors)

    def get_outputs(self, signature: str | None = None) -> list[TensorInfo]:
        return list(self._signatures[signature].outputs.tensors)

    def get_signatures(self) -> dict[str, dict[str, list[str]]]:
        """Each way to call the model, the main one first, with the keys of its inputs and outputs.

        `run` accepts a key wherever it accepts a tensor's name.
        """
        return {
            each.name: {"inputs": list(each.inputs.keys), "outputs": list(each.outputs.keys)}
            for each in self._signatures.values()
        }

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        *,
        signature: str | None = None,
        on_layer: Callable[[Layer], object] | None = None,
    ) -> list[NDArray[Any]]:
        """Runs once, and returns new arrays: those named, or all in the file's order.

        Args:
            input_feed: array-likes of the inputs' own types, in a dict by name or a list in order.
            signature: a name from `get_signatures()`; the main one by default.
            on_layer: called after each layer. An exception from it ends the run, and is raised.
        """
        chosen = self._signatures[signature]
        find = chosen.outputs.positions
        if isinstance(output_names, str):
            raise InvalidArgumentError(f"output names are given as a list: [{output_names!r}]")
        positions = None if output_names is None else [find[name] for name in output_names]
        outputs = None
        if on_layer is None:
            # The usual call goes straight to C: for a tiny model each frame here counts.
            session = self._session or self._reopen()
            outputs = _native.run(
                session, chosen.index, chosen.inputs.names, input_feed, None, True
            )
        if outputs is None:
            observer = None if on_layer is None else observer_for(on_layer)
            outputs = self._run(chosen, input_feed, observer, True)
        return [outputs[position] for position in positions] if positions else outputs

    def profile(self, input_feed: Feed, *, signature: str | None = None) -> list[Layer]:
        """Runs once, and returns the layers without their data, whose copying upsets the caches."""
        layers: list[Layer] = []
        self._run(self._signatures[signature], input_feed, observer_for(layers.append), False)
        return layers

    def reset(self) -> None:
        """Returns recurrent state and variables to their first values."""
        _native.reset(self._session or self._reopen())

    def _run(
        self, signature: Signature, feed: Feed, observer: _native.Observer | None, wants_data: bool
    ) -> list[NDArray[Any]]:
        session, names = self._session or self._reopen(), signature.inputs.names
        outputs = _native.run(session, signature.index, names, feed, observer, wants_data)
        if outputs is None:
            feed = signature.conform(feed)
            outputs = _native.run(session, signature.index, names, feed, observer, wants_data)
            assert outputs is not None
        return outputs

    def _open(self, recipe: _Recipe, plan: _native.Plan) -> _native.Session:
        self._recipe = recipe
        self._plan = plan
        self._threads, self._instruction_set, signatures = _native.describe_plan(plan)
        self._signatures = index_signatures(signatures)
        self._session: _native.Session | None = _native.create_session(plan)
        return self._session

    def _reopen(self) -> _native.Session:
        with self._reopening:
            return self._session or self._open(self._recipe, _native.create_plan(*self._recipe))

    def _start(self, recipe: _Recipe, plan: _native.Plan) -> None:
        self._reopening = threading.Lock()
        self._open(recipe, plan)
        _open_sessions.add(self)

    def _abandon(self) -> None:
        """A forked child has none of the plan's threads, so it loads the model again when used."""
        self._reopening = threading.Lock()
        self._session = None

    def __getstate__(self) -> _Recipe:
        return self._recipe

    def __setstate__(self, recipe: _Recipe) -> None:
        self._start(recipe, _native.create_plan(*recipe))

    def __copy__(self) -> InferenceSession:
        self._reopen()
        twin = object.__new__(type(self))
        twin._start(self._recipe, self._plan)
        return twin


_open_sessions: weakref.WeakSet[InferenceSession] = weakref.WeakSet()


def _abandon_inherited_sessions() -> None:
    for session in _open_sessions:
        session._abandon()


os.register_at_fork(after_in_child=_abandon_inherited_sessions)
