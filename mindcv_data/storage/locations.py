"""Where a split's files are: a local folder, an HTTP server, or anything that fsspec opens."""

import concurrent.futures
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote

from ..download import http
from ..download.http import FetchError
from ..errors import ConfigError
from ..names import redact
from . import s3
from .compression import undo_content_encoding

Result = TypeVar("Result")

_SMALLEST_READ, _LARGEST_READ = 2**16, 2**23


class Location(ABC):
    """A folder of files. A failure is a FetchError."""

    @abstractmethod
    def chunks(self, name: str) -> Generator[bytes, None, None]: ...

    @abstractmethod
    def stamp(self, name: str) -> str:
        """Text that changes when the file does."""

    @abstractmethod
    def show(self, name: str = "") -> str:
        """A file's address without credentials."""

    @abstractmethod
    def child(self, name: str) -> "Location": ...


class LocalLocation(Location):
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def chunks(self, name: str) -> Generator[bytes, None, None]:
        try:
            with open(self.show(name), "rb") as file:
                while chunk := file.read(2**20):
                    yield chunk
        except OSError as error:
            absent = isinstance(error, FileNotFoundError | NotADirectoryError)
            forbidden = isinstance(error, PermissionError)
            raise FetchError(str(error.strerror), again=False, absent=absent, forbidden=forbidden) from None

    def stamp(self, name: str) -> str:
        return ""  # nothing local is cached

    def show(self, name: str = "") -> str:
        return os.path.join(self.folder, name) if name else self.folder

    def child(self, name: str) -> Location:
        return LocalLocation(self.show(name))


class HttpLocation(Location):
    def __init__(self, url: str) -> None:
        self._url = url

    def chunks(self, name: str) -> Generator[bytes, None, None]:
        with http.request(http.join_url(self._url, name)) as reply:
            yield from undo_content_encoding(reply.chunks, reply.headers.get("Content-Encoding", ""), name)

    def stamp(self, name: str) -> str:
        with http.request(http.join_url(self._url, name), method="HEAD") as reply:
            return " ".join(reply.headers.get(key, "") for key in ("ETag", "Last-Modified"))

    def show(self, name: str = "") -> str:
        return redact(http.join_url(self._url, name)).rstrip("/")

    def child(self, name: str) -> Location:
        return HttpLocation(http.join_url(self._url, name))


class FsspecLocation(Location):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url.rstrip("/"), options
        self._systems: dict[int, tuple[Any, str]] = {}  # by process: a forked child must neither use nor close these
        self._system()

    def __reduce__(self) -> tuple[type, tuple[str, Mapping[str, Any]]]:
        return type(self), (self._url, self._options)

    def _system(self) -> tuple[Any, str]:
        """The file system, and this folder's path in it."""
        if os.getpid() not in self._systems:
            try:
                self._systems[os.getpid()] = self._connect()
            except ConfigError:
                raise
            except Exception as error:
                raise ConfigError(
                    f"cannot open {self.show()} ({self._describe(error)}). Check the address and storage_options; "
                    "s3:// and obs:// need mindcv_data's 's3' extra."
                ) from None
        return self._systems[os.getpid()]

    def _connect(self) -> tuple[Any, str]:
        import fsspec

        return fsspec.core.url_to_fs(self._url, **{"skip_instance_cache": True, **self._options})

    def chunks(self, name: str) -> Generator[bytes, None, None]:
        system, path = self._system()
        system.invalidate_cache()
        with self._call(lambda: system.open(f"{path}/{name}", "rb", cache_type="none"), first=True) as file:
            size = _SMALLEST_READ

            def read() -> bytes:
                """Only a whole read can be timed, so its size follows the line's speed."""
                nonlocal size
                started = time.monotonic()
                chunk = self._call(lambda: file.read(size))
                quick = time.monotonic() - started < http.TIMEOUT_SECONDS / 16
                size = min(4 * size, _LARGEST_READ) if quick else max(size // 2, _SMALLEST_READ)
                return chunk

            yield from http.paced(read)

    def stamp(self, name: str) -> str:
        info = self._info(name)
        keys = ("etag", "lastmodified", "last_modified", "mtime", "updated", "created", "size")
        return " ".join(str(value) for key, value in sorted(info.items()) if key.lower() in keys)

    def _info(self, name: str) -> Mapping[str, object]:
        system, path = self._system()
        system.invalidate_cache()
        return self._call(lambda: system.info(f"{path}/{name}"), first=True)

    def show(self, name: str = "") -> str:
        return f"{redact(self._url)}/{name}".rstrip("/")

    def child(self, name: str) -> Location:
        return type(self)(f"{self._url}/{name}", self._options) if name else self

    def _call(self, action: Callable[[], Result], first: bool = False) -> Result:
        """Run one call on a thread of its own, since not every back end has timeouts."""
        future: concurrent.futures.Future[Result] = concurrent.futures.Future()

        def run() -> None:
            try:
                future.set_result(action())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, name="mindcv_data", daemon=True).start()
        if not concurrent.futures.wait([future], http.TIMEOUT_SECONDS).done:
            raise http.silence(unanswered=first)
        error = future.exception()
        if error is None:
            return future.result()
        if known := s3.status_error(error) or http.tls_error(error):
            raise known
        forbidden = isinstance(error, PermissionError)
        absent = forbidden or isinstance(error, FileNotFoundError)
        again = not absent and not isinstance(error, TypeError | ValueError)
        raise FetchError(self._describe(error), again=again, absent=absent, forbidden=forbidden, unanswered=first)

    def _describe(self, error: BaseException) -> str:
        user, _, _ = self._url.partition("://")[2].rpartition("@")
        secrets = [*_texts(self._options), *user.split(":"), *unquote(user).split(":"), self._url.partition("?")[2]]
        text = re.sub(r"\w+://[^\s\"']+", lambda match: redact(match[0]), str(error))
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return f"{type(error).__name__}: {text}"


class S3Location(FsspecLocation):
    """One streamed GET a file, as over HTTP. It needs no right to list, and an error says what was refused."""

    def _connect(self) -> tuple[Any, str]:
        import s3fs  # type: ignore[import-untyped]

        scheme, _, path = self._url.partition("://")
        options = s3.s3fs_options(scheme.lower(), path.partition("/")[0], self._options)
        system = s3fs.S3FileSystem(**{**options, "skip_instance_cache": True})
        system.retries = 1  # that is, one try
        return system, path

    def _ask(self, method: str, name: str) -> dict[str, Any]:
        system, path = self._system()
        bucket, _, key = f"{path}/{name}".partition("/")
        return self._call(lambda: system.call_s3(method, Bucket=bucket, Key=key, **system.req_kw), first=True)

    def chunks(self, name: str) -> Generator[bytes, None, None]:
        from fsspec.asyn import sync

        loop, reply = self._system()[0].loop, self._ask("get_object", name)
        try:
            chunks = http.paced(lambda: self._call(lambda: sync(loop, reply["Body"].read, _LARGEST_READ)))
            yield from undo_content_encoding(chunks, reply.get("ContentEncoding", ""), name)
        finally:
            loop.call_soon_threadsafe(reply["Body"].close)

    def _info(self, name: str) -> Mapping[str, object]:
        reply = self._ask("head_object", name)
        return {
            "ETag": reply.get("ETag", ""),
            "LastModified": reply.get("LastModified", ""),
            "size": reply["ContentLength"],
        }


def _texts(options: Mapping[str, Any]) -> Iterator[str]:
    for value in options.values():
        if isinstance(value, Mapping):
            yield from _texts(value)
        elif isinstance(value, str):
            yield value


def remote_location(url: str, storage_options: Mapping[str, Any] | None) -> Location:
    if storage_options is not None and not isinstance(storage_options, Mapping):
        raise ConfigError("storage_options is not a mapping: give fsspec's options, such as {'endpoint_url': ...}.")
    if not url.lower().startswith(("http://", "https://")):
        kind = S3Location if url.partition("://")[0].lower() in s3.SCHEMES else FsspecLocation
        return kind(url, storage_options or {})
    if storage_options:
        raise ConfigError(f"storage_options has no effect on {redact(url)}. Leave it out, or give an s3:// root.")
    return HttpLocation(url)
