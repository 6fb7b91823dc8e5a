"""Read a pickle of plain values and integer arrays. It can name no code: even NumPy's part is played by stand-ins."""

import pickle
from typing import Any, BinaryIO

import numpy as np

_INTEGER_TYPES = {f"{sign}{width}" for sign in "ui" for width in "1248"}


def _text(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value


class _Dtype:
    """Stands in for NumPy's dtype in a pickle, and takes only integers."""

    def __init__(self, code: Any, *_: Any) -> None:
        if _text(code) not in _INTEGER_TYPES:
            raise pickle.UnpicklingError(f"it holds an array of type {_text(code)!r}")
        self.code = _text(code)

    def __setstate__(self, state: Any) -> None:
        self.code = (">" if _text(state[1]) == ">" else "<") + self.code


class _Array:
    """Stands in for NumPy's array in a pickle."""

    def __init__(self, *_: Any) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, fortran, data = state
        self.values = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: Any = (), order: Any = "C") -> np.ndarray:
    if not isinstance(dtype, _Dtype) or dtype.code[-2:] not in _INTEGER_TYPES or len(dtype.code) > 3:
        raise pickle.UnpicklingError("it holds an array that is not of integers")
    return np.frombuffer(data, dtype.code).reshape(shape, order=order)


_STAND_INS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: int(_from_buffer(data, dtype)),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _codec: str.encode(text, "latin-1"),  # how protocol 2 spells bytes
}


class _Unpickler(pickle.Unpickler):
    """Calls nothing that a pickle names, but only our stand-ins."""

    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy._core", "numpy.core"))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and only arrays are loaded")
        return lambda *arguments: stand_in(*arguments)  # type: ignore[operator]


def load_dict(file: BinaryIO) -> dict[str, Any]:
    """A pickled dict, with text keys whichever Python wrote it."""
    loaded = _Unpickler(file, encoding="bytes").load()
    return {_text(key): value.values if isinstance(value, _Array) else value for key, value in loaded.items()}
