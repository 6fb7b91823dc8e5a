"""Messages between our own processes. Files, and arrays in shared memory, go by reference."""

import contextlib
import io
import os
import pickle
import socket
import struct
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...base.shared_memory import Segment, segment_of, shared_keys
from ...files.open_blocks import OpenFile

_HEADER = struct.Struct("<QI")  # the sizes of a message, and of the keys of its sender's segments
_MOST_FILES = 253
_LOST_FILES = int(socket.MSG_CTRUNC)
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)

Mappings = dict[int, Segment]  # one other process's segments, kept since touching a page anew costs a fault


class Hangup(EOFError):
    """The other end has closed the channel, or died."""


class Attached(NamedTuple):
    """A file or a socket that is to go with a message. It arrives as a file."""

    file: Any


class References:
    """The files that go with one message, and the `reducers` by which a Pickler refers to them.

    Args:
        known: The keys of the segments that the receiver has mapped. Those of this message are added.
    """

    def __init__(self, known: set[int]) -> None:
        self.files: list[Any] = []
        self._known = known

    @property
    def reducers(self) -> dict[type, Callable[[Any], Any]]:
        return {np.ndarray: self._array, OpenFile: self._open_file, Attached: self._attached}

    def _array(self, array: np.ndarray) -> Any:
        segment = segment_of(array)
        if segment is None or segment.file is None:
            return array.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        file = None if segment.key in self._known else Attached(segment.file)
        self._known.add(segment.key)
        offset = array.ctypes.data - segment.address
        return _shared_array, (file, segment.key, offset, array.shape, array.dtype.str, array.strides)

    def _open_file(self, opened: OpenFile) -> Any:
        return OpenFile, (Attached(opened.file), opened.snapshot)

    def _attached(self, attached: Attached) -> Any:
        self.files.append(attached.file)
        return _attached_file, (len(self.files) - 1,)


_arriving = threading.local()  # what came with the message that this thread is unpickling


def _attached_file(number: int) -> io.FileIO:
    return _arriving.files[number]


def _shared_array(file: io.FileIO | None, key: int, offset: int, shape: Any, dtype: str, strides: Any) -> np.ndarray:
    mappings = _arriving.mappings
    segment = mappings.get(key)
    if file:
        with file:
            if segment is None:
                segment = mappings[key] = Segment(file.fileno(), 0)
    return np.ndarray(shape, dtype, segment, offset, strides)


class Channel:
    """One end of a connection. Any thread may send, and one at a time may receive.

    Attributes:
        is_the_only: Whether no other channel leads to the other end. Then that need be sent each segment only once.
    """

    is_the_only = False

    def __init__(self, end: socket.socket, mappings: Mappings | None = None) -> None:
        end.setblocking(True)  # whatever default timeout the script has set
        self.socket = end
        self._mappings = {} if mappings is None else mappings
        self._sending = threading.RLock()
        self._known: set[int] = set()

    @classmethod
    def pair(cls, mappings: Mappings | None = None) -> tuple["Channel", socket.socket]:
        """A channel, and the other end, which is for another process."""
        own, other = socket.socketpair()
        return cls(own, mappings), other

    @classmethod
    def over(cls, file: io.FileIO) -> "Channel":
        """Takes over a socket that came Attached."""
        with file:
            return cls(socket.socket(fileno=os.dup(file.fileno())))

    def send(self, message: object) -> None:
        with self._sending:
            self._known &= shared_keys
            references = References(self._known if self.is_the_only else set())
            pickler = pickle.Pickler(out := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
            pickler.dispatch_table = references.reducers
            pickler.dump(message)
            self.send_packed(out.getbuffer(), references.files)

    def send_packed(self, data: memoryview, files: list[Any]) -> None:
        keys = np.array(list(shared_keys), np.uint64).tobytes()
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, np.array([file.fileno() for file in files], np.intc).data)]
        head = _HEADER.pack(len(data), len(keys)) + keys
        try:
            with self._sending:
                sent = self.socket.sendmsg([head, data], rights if files else [], _NO_SIGPIPE)
                if sent < len(head) + len(data):
                    self.socket.sendall(head[sent:], _NO_SIGPIPE)
                    self.socket.sendall(data[max(0, sent - len(head)) :], _NO_SIGPIPE)
        except ConnectionError:
            raise Hangup from None

    def receive(self) -> Any:
        try:
            start, descriptors, flags, _ = socket.recv_fds(self.socket, _HEADER.size, _MOST_FILES)
            files = [io.FileIO(descriptor) for descriptor in descriptors]
            size, keys_size = _HEADER.unpack(start + self._exactly(_HEADER.size - len(start)))
            rest = memoryview(self._exactly(keys_size + size))
        except ConnectionError:
            raise Hangup from None
        if flags & _LOST_FILES:
            raise OSError("a process of the loader has too many open files. Raise the limit with `ulimit -n`")
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        for key in self._mappings.keys() - rest[:keys_size].cast("Q").tolist():
            self._mappings.pop(key, None)
        vars(_arriving).update(files=files, mappings=self._mappings)
        try:
            return pickle.loads(rest[keys_size:])
        finally:
            vars(_arriving).clear()

    def _exactly(self, size: int) -> bytearray:
        data = bytearray(size)
        left = memoryview(data)
        while left:
            if not (count := self.socket.recv_into(left, 0, socket.MSG_WAITALL)):
                raise Hangup
            left = left[count:]
        return data

    def hang_up(self) -> None:
        """Wakes whoever waits at either end, even if a forked child still has a copy of this one."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def __del__(self) -> None:
        self.socket.close()
