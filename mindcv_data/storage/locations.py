"""Where a split's files are: a local folder, an HTTP server, or anything that fsspec opens."""

import concurrent.futures
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote

from ..download import http
from ..download.http import FetchError
from ..errors import ConfigError
from ..names import redact

Result = TypeVar("Result")

_BLOCK = 2**23
_TIMEOUTS_PER_CALL = 10  # fsspec's back ends retry by themselves within one call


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
            raise FetchError(str(error.strerror), again=False, absent=absent) from None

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
            yield from reply.chunks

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
        try:
            import fsspec

            self._system, self._path = fsspec.core.url_to_fs(self._url, **{"skip_instance_cache": True, **options})
        except Exception as error:
            raise ConfigError(
                f"cannot open {self.show()} ({self._describe(error)}). Check the address and storage_options; "
                "s3:// needs mindcv_data's 's3' extra."
            ) from None

    def chunks(self, name: str) -> Generator[bytes, None, None]:
        self._system.invalidate_cache()
        with self._call(lambda: self._system.open(f"{self._path}/{name}", "rb", cache_type="none")) as file:
            while chunk := self._call(lambda: file.read(_BLOCK)):
                yield chunk

    def stamp(self, name: str) -> str:
        self._system.invalidate_cache()
        info = self._call(lambda: self._system.info(f"{self._path}/{name}"))
        keys = ("etag", "lastmodified", "last_modified", "mtime", "updated", "created", "size")
        return " ".join(str(value) for key, value in sorted(info.items()) if key.lower() in keys)

    def show(self, name: str = "") -> str:
        return f"{redact(self._url)}/{name}".rstrip("/")

    def child(self, name: str) -> Location:
        return FsspecLocation(f"{self._url}/{name}", self._options) if name else self

    def _call(self, action: Callable[[], Result]) -> Result:
        """Run one call on a thread of its own, since not every back end has timeouts."""
        future: concurrent.futures.Future[Result] = concurrent.futures.Future()

        def run() -> None:
            try:
                future.set_result(action())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, name="mindcv_data", daemon=True).start()
        seconds = _TIMEOUTS_PER_CALL * http.TIMEOUT_SECONDS
        if not concurrent.futures.wait([future], seconds).done:
            raise FetchError(f"no answer for {seconds:g} s")
        error = future.exception()
        if error is None:
            return future.result()
        lasting = isinstance(error, FileNotFoundError | PermissionError | TypeError | ValueError)
        raise FetchError(self._describe(error), again=not lasting, absent=isinstance(error, FileNotFoundError))

    def _describe(self, error: BaseException) -> str:
        user, _, _ = self._url.partition("://")[2].rpartition("@")
        secrets = [*_texts(self._options), *user.split(":"), *unquote(user).split(":"), self._url.partition("?")[2]]
        text = re.sub(r"\w+://[^\s\"']+", lambda match: redact(match[0]), str(error))
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return f"{type(error).__name__}: {text}"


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
        return FsspecLocation(url, storage_options or {})
    if storage_options:
        raise ConfigError(f"storage_options has no effect on {redact(url)}. Leave it out, or give an s3:// root.")
    return HttpLocation(url)
