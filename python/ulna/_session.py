"""InferenceSession: a model, planned and ready to run."""

from __future__ import annotations

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ulna import _native
from ulna._binding import IOBinding, OrtValue
from ulna._devices import Device, DeviceArray, buffer_of, on_host
from ulna._errors import CancelledError, DeviceError, InvalidArgumentError, InvalidModelError
from ulna._files import Model, digest_of, source_of, stamp_of, survey_source
from ulna._layers import Layer, observer_for
from ulna._limits import Limits, native_limits
from ulna._onnxruntime import (
    GraphOptimizationLevel,
    ModelMetadata,
    Providers,
    RunOptions,
    SessionOptions,
    get_available_providers,
    warn_of_unmet_wishes,
)
from ulna._reports import Difference, Report, comparer_for
from ulna._signatures import Feed, Signature, check_apart, index_signatures
from ulna._tensors import TensorInfo
from ulna._trace import Trace


class _Recipe(NamedTuple):
    """The arguments of `_native.create_plan`: all that another process needs to make the plan."""

    source: _native.Source
    limits: _native.Limits
    threads: int
    backends: str | None
    precision: str
    disabled_rewrites: str | None
    input_shapes: tuple[tuple[str, tuple[int | None, ...]], ...]
    device: str | None
    cache_folder: str | None
    device_features: str | None
    tuning: str
    on_progress: Callable[[int, int], object] | None


def _file_changed(recipe: _Recipe) -> InvalidModelError:
    return InvalidModelError(
        f"{os.fsdecode(recipe.source[0])} has been changed or removed since the session was made; "
        "make a new session, or make sessions from the model's bytes"
    )


def _joined(names: str | Iterable[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)


def _nanoseconds(timeout: float | None) -> int:
    """0 stands for any time."""
    if timeout is not None and not timeout > 0:
        raise InvalidArgumentError(f"a timeout is above zero, and {timeout} is not")
    return 0 if timeout is None else math.ceil(min(float(timeout) * 1e9, 2.0**63))


class InferenceSession:
    """A model, from a path or from bytes, planned and ready to run.

    A path is mapped into memory: while the session lives, replace the file only by renaming.

    Threads may share a session. Their runs overlap, unless the model keeps recurrent state: then
    they take turns. A copy, an unpickled session and one in a forked child all start from the
    model's first state.

    Args:
        sess_options, providers, provider_options: as ONNX Runtime takes them.
        backends: in order of preference; "cpu" by default.
        threads: the caller's included; by default one for each processor but the slow ones.
        precision: how few bits may hold float32 values: "fp32", "fp16", "bf16" or "tf32".
        disabled_rewrites: names from `rewrite_names()`, or "all".
        input_shapes: shapes by input name, in place of the model's own. A dimension given as None
            may change from run to run.
        limits: on memory, and on what the model may ask for.
        device: for "opencl": a place in `devices()`, a kind such as "gpu", or part of a name.
        cache_folder: where its compiled programs and tuning are kept; "" for nowhere.
        device_features: changes to what is chosen for the device.
        tuning: how hard a first run tunes its kernels: "none", "rapid", "normal" or "exhaustive".
        on_progress: called as (done, total) while it does.
    """

    _trace: Trace | None = None

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        backends: str | Iterable[str] | None = None,
        threads: int | None = None,
        precision: str = "fp32",
        disabled_rewrites: str | Iterable[str] | None = None,
        input_shapes: Mapping[str, Iterable[int | None]] | None = None,
        limits: Limits | None = None,
        device: int | str | None = None,
        cache_folder: str | os.PathLike[str] | None = None,
        device_features: str | Iterable[str] | None = None,
        tuning: str = "none",
        on_progress: Callable[[int, int], object] | None = None,
    ) -> None:
        if sess_options is not None or providers is not None:
            options = SessionOptions() if sess_options is None else sess_options
            if not isinstance(options, SessionOptions):
                raise InvalidArgumentError(
                    f"sess_options must be a ulna.SessionOptions, not {type(options).__name__}"
                )
            warn_of_unmet_wishes(options, providers)
            threads = options.intra_op_num_threads if threads is None else threads
            if options.graph_optimization_level is GraphOptimizationLevel.ORT_DISABLE_ALL:
                disabled_rewrites = "all"
        if threads is not None and threads < 0:
            raise InvalidArgumentError(f"{threads} threads were asked for")
        recipe = _Recipe(
            source_of(path_or_bytes),
            native_limits(limits),
            threads or 0,
            _joined(backends),
            precision,
            _joined(disabled_rewrites),
            tuple((name, tuple(shape)) for name, shape in (input_shapes or {}).items()),
            None if device is None else str(device),
            None if cache_folder is None else os.fspath(cache_folder),
            _joined(device_features),
            tuning,
            on_progress,
        )
        self._load(recipe)
        if sess_options is not None and sess_options.enable_profiling:
            self._trace = Trace()
            moment = time.strftime("%Y-%m-%d_%H-%M-%S")
            name = f"{options.profile_file_prefix or 'ulna_profile'}_{moment}_{uuid4().hex[:6]}"
            self._save_trace = weakref.finalize(self, self._trace.save, f"{name}.json")

    @property
    def threads(self) -> int:
        return self._threads

    @property
    def instruction_set(self) -> str:
        """What `cpu` uses, such as "avx2"; ULNA_MAX_ISA caps it when the session is made."""
        return self._instruction_set

    @property
    def device(self) -> Device | None:
        """What `opencl` runs on, if the session uses that."""
        return self._device

    @property
    def limits(self) -> Limits:
        """With the defaults filled in."""
        return Limits(**_native.account(self._plan)[0])

    @property
    def memory(self) -> int:
        """The bytes that now count towards the limit on memory."""
        return _native.account(self._current_plan())[1]

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: object = None
    ) -> None:
        warn_of_unmet_wishes(SessionOptions(), providers)

    def get_modelmeta(self) -> ModelMetadata:
        """An ONNX file's metadata, which is read from the file again."""
        self._check_file()
        return ModelMetadata(survey_source(self._recipe.source, self._recipe.limits).metadata)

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
        run_options: RunOptions | None = None,
        *,
        signature: str | None = None,
        out: Feed | None = None,
        on_layer: Callable[[Layer], object] | None = None,
        timeout: float | None = None,
    ) -> list[NDArray[Any]]:
        """Runs once, and returns the outputs named, or all in the file's order.

        Args:
            input_feed: array-likes of the inputs' own types, in a dict by name or a list in order.
            signature: a name from `get_signatures()`; the main one by default.
            out: arrays to write outputs into and return, by name or in the order of the result.
                The other outputs are new arrays.
            on_layer: called after each layer. An exception from it ends the run, and is raised.
            timeout: seconds after which the run ends with TimedOutError, at its next layer.
        """
        chosen = self._signatures[signature]
        if isinstance(output_names, str):
            raise InvalidArgumentError(f"output names are given as a list: [{output_names!r}]")
        positions = (
            None
            if output_names is None
            else [chosen.outputs.positions[name] for name in output_names]
        )
        outputs = None
        wants_data = on_layer is not None
        if self._trace is not None:
            on_layer = self._trace.recording(on_layer)
        if on_layer is None and out is None and run_options is None and timeout is None:
            # The usual call goes straight to C: for a tiny model each frame here counts.
            session = self._session or self._reopen()
            outputs = _native.run(session, chosen.index, chosen.inputs.names, input_feed)
        if outputs is None:
            observer = None if on_layer is None else observer_for(on_layer)
            targets = chosen.targets(out, positions)
            outputs = self._run(
                chosen, input_feed, targets, observer, wants_data, run_options, timeout
            )
        return [outputs[position] for position in positions] if positions else outputs

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def end_profiling(self) -> str:
        """Writes the trace that `enable_profiling` began, and gives its path, or else ""."""
        trace, self._trace = self._trace, None
        return "" if trace is None else self._save_trace() or ""

    def profile(self, input_feed: Feed, *, signature: str | None = None) -> list[Layer]:
        """Runs once, and returns the layers without their data, whose copying upsets the caches."""
        layers: list[Layer] = []
        chosen = self._signatures[signature]
        self._run(chosen, input_feed, chosen.targets(None, None), observer_for(layers.append))
        return layers

    def report(self, *, signature: str | None = None, rewritten: bool = True) -> Report:
        """The graph after or before the rewrites, with where each node runs and why."""
        index = self._signatures[signature].index
        return Report.of(_native.report(self._current_plan(), index, rewritten))

    def compare(
        self,
        input_feed: Feed,
        *,
        baseline: str | Iterable[str] = "reference",
        baseline_precision: str = "fp32",
        tolerance: float | None = None,
        signature: str | None = None,
    ) -> list[Difference]:
        """Holds this session's back ends and precision against others: each step, then each output.

        It starts from the model's first state, and leaves the session's own alone.

        Args:
            tolerance: the relative error that floats may have; by default Ulna's own bounds.
        """
        if tolerance is not None and not tolerance > 0:
            raise InvalidArgumentError(f"a tolerance is above zero, and {tolerance} is not")
        differences: list[Difference] = []
        chosen = self._signatures[signature]
        _native.compare(
            self._current_plan(),
            chosen.index,
            chosen.conform(chosen.in_order(input_feed)),
            _joined(baseline),
            baseline_precision,
            tolerance or 0,
            comparer_for(differences.append),
        )
        return differences

    def to_device(self, array: ArrayLike) -> DeviceArray:
        """A copy on this session's device, which `run` reads or writes where it lies."""
        given = np.asarray(array)
        dense = np.asarray(given, given.dtype.newbyteorder("="), order="C")
        return DeviceArray(self._current_plan(), dense)

    def reset(self) -> None:
        """Returns recurrent state and variables to their first values."""
        _native.reset(self._session or self._reopen())

    def _run(
        self,
        signature: Signature,
        feed: Feed,
        targets: list[Any],
        observer: _native.Observer | None,
        wants_data: bool = False,
        run_options: RunOptions | None = None,
        timeout: float | None = None,
    ) -> list[NDArray[Any]]:
        if run_options is not None and run_options.terminate:
            raise CancelledError("the run's options have `terminate` set")
        values = signature.in_order(feed)
        arrays, places = signature.conform(map(on_host, values)), tuple(map(on_host, targets))
        check_apart(arrays, places)
        outputs = _native.run(
            self._session or self._reopen(),
            signature.index,
            signature.inputs.names,
            arrays,
            observer,
            wants_data,
            run_options,
            _nanoseconds(timeout),
            places,
            tuple(map(buffer_of, values + targets)),
        )
        assert outputs is not None
        return [made if own is None else own for made, own in zip(outputs, targets, strict=True)]

    def _open(self, recipe: _Recipe, plan: _native.Plan) -> _native.Session:
        self._recipe = recipe
        self._plan = plan
        self._threads, self._instruction_set, device, signatures = _native.describe_plan(plan)
        self._device = None if device is None else Device(*device)
        self._signatures = index_signatures(signatures)
        self._session: _native.Session | None = _native.create_session(plan)
        return self._session

    def _current_plan(self) -> _native.Plan:
        self._reopen()
        return self._plan

    def _reopen(self) -> _native.Session:
        if self._session is None and self._device is not None:
            raise DeviceError(
                'OpenCL drivers do not survive a fork; start processes with the "spawn" method'
            )
        with self._reopening:
            if self._session is None:
                self._check_file()
            return self._session or self._open(self._recipe, _native.create_plan(*self._recipe))

    def _check_file(self) -> None:
        """Reading the path again must not quietly give another model."""
        if stamp_of(self._recipe.source) != self._stamp:
            raise _file_changed(self._recipe)

    def _load(self, recipe: _Recipe) -> None:
        self._stamp = stamp_of(recipe.source)
        self._start(recipe, _native.create_plan(*recipe))

    def _start(self, recipe: _Recipe, plan: _native.Plan) -> None:
        self._reopening = threading.Lock()
        self._open(recipe, plan)
        _open_sessions.add(self)

    def _abandon(self) -> None:
        """A forked child has none of the plan's threads, so it loads the model again when used."""
        self._reopening = threading.Lock()
        self._session = None

    def __getstate__(self) -> tuple[_Recipe, bytes | None]:
        self._check_file()
        return self._recipe._replace(on_progress=None), digest_of(self._recipe.source)

    def __setstate__(self, state: tuple[_Recipe, bytes | None]) -> None:
        recipe, digest = state
        self._load(recipe)
        if digest_of(recipe.source) != digest:
            raise _file_changed(recipe)

    def __copy__(self) -> InferenceSession:
        twin = object.__new__(type(self))
        twin._stamp = self._stamp
        twin._start(self._recipe, self._current_plan())
        return twin


_open_sessions: weakref.WeakSet[InferenceSession] = weakref.WeakSet()


def _abandon_inherited_sessions() -> None:
    for session in _open_sessions:
        session._abandon()


os.register_at_fork(after_in_child=_abandon_inherited_sessions)
