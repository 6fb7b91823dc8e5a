"""Carries errors and warnings from a crew to the caller, with their types and their texts."""

import pickle
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from ...base.errors import DataError

_shown: dict[Any, Any] = {}  # so that the caller's filters can show a warning only once


class InWorker(Exception):
    """The traceback that an error had in a worker process."""


class Raised(NamedTuple):
    """An error as plain parts. Many cannot be pickled, as their classes take other arguments than they keep."""

    candidates: list[bytes]  # pickles, from the most faithful to the least
    text: str
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        forms = [error, (type(error), error.args, vars(error)), (type(error), (str(error),), {})]
        candidates = []
        for form in forms:
            try:
                candidates.append(cloudpickle.dumps(form))
            except Exception:
                continue
        trace = "" if isinstance(error, DataError) else "".join(traceback.format_exception(error))
        return cls(candidates, str(error), trace)

    def error(self) -> BaseException:
        error = next(filter(None, map(self._rebuilt, self.candidates)), None) or RuntimeError(self.text)
        if self.trace:
            error.__cause__ = InWorker(f"\n{self.trace}")
        return error

    def _rebuilt(self, candidate: bytes) -> BaseException | None:
        try:
            error = pickle.loads(candidate)
            if isinstance(error, tuple):
                kind, arguments, attributes = error
                error = kind.__new__(kind)
                error.args = arguments
                vars(error).update(attributes)
            return error if str(error) == self.text else None
        except Exception:
            return None


class Warned(NamedTuple):
    """A warning, and where it came up."""

    text: str
    category: bytes  # pickled by value, if it is a class of the script's
    filename: str
    line: int
    module: str

    def issue(self) -> None:
        warnings.warn_explicit(self.text, pickle.loads(self.category), self.filename, self.line, self.module, _shown)


def divert_warnings(keep: Callable[[Warned], None]) -> None:
    """From now on, this process shows none. Call it only in a crew."""

    def show(message: Any, category: type[Warning], filename: str, line: int, *_: Any) -> None:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        module = next((one.f_globals.get("__name__") for one in frames if one.f_code.co_filename == filename), None)
        keep(Warned(str(message), cloudpickle.dumps(category), filename, line, module or filename))

    warnings.simplefilter("always")
    warnings.showwarning = show  # type: ignore[assignment]
