"""An exception for each status of the C library, and its warnings."""

import inspect
import warnings


class Error(Exception):
    """The base of all that Ulna raises."""


class InvalidArgumentError(Error, ValueError):
    """The caller's options, tensors or run-time data are wrong."""


class InvalidModelError(Error, ValueError):
    """The model is damaged, foreign or contradicts itself."""


class UnsupportedError(Error, NotImplementedError):
    """The model is valid, but needs something that Ulna lacks."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, or would have passed the limit on memory."""


class SystemCallError(Error, OSError):
    """The operating system refused a file or a thread."""


class DeviceError(Error, RuntimeError):
    """There is no such OpenCL device, or it or its driver failed."""


class CancelledError(Error):
    """The run's options had `terminate` set."""


class TimedOutError(Error, TimeoutError):
    """The run passed its deadline."""


class FallbackWarning(RuntimeWarning):
    """Ulna does other than was asked, as when a layer runs on a back end that was not listed."""


def issue_warnings(messages: list[str]) -> None:
    """Empties the list, blaming each message on the line that called into the package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    while messages:
        warnings.warn(messages.pop(0), FallbackWarning, stacklevel=level)
