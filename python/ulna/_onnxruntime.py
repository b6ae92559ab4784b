"""The names that code written for ONNX Runtime uses around its InferenceSession.

Settings that only tune that engine are accepted, and have no effect. Those that ask for something
which Ulna will not do issue a warning.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ulna._errors import issue_warnings

CPU_PROVIDER = "CPUExecutionProvider"

Providers: TypeAlias = Iterable[str | tuple[str, Mapping[str, Any]]]


class GraphOptimizationLevel(enum.Enum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.Enum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """`intra_op_num_threads` stands for `threads`, and ORT_DISABLE_ALL turns the rewrites off."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(slots=True)
class RunOptions:
    """Setting `terminate`, from any thread, ends the runs that have these options."""

    terminate: bool = False

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Ulna prints nothing, and its warnings follow Python's own filters."""


def warn_of_unmet_wishes(options: SessionOptions, providers: Providers | None) -> None:
    names = [each if isinstance(each, str) else each[0] for each in providers or ()]
    messages = [
        f'Ulna has no {name}, so that is passed over; for a GPU, give backends=["opencl"]'
        for name in names
        if name != CPU_PROVIDER
    ]
    if options.optimized_model_filepath:
        messages.append("optimized_model_filepath writes no file; see ulna.convert()")
    issue_warnings(messages)
