"""Files on an HTTP server, in a bucket, or anywhere else that fsspec reaches."""

import concurrent.futures
import contextlib
import html
import os
import posixpath
import re
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote

from ..base.errors import ConfigError
from ..base.names import redact
from . import http, s3
from .base import File, Files, Member, Span
from .compression import undo_content_encoding
from .http import FetchError, retrying
from .waits import waiting_for

Result = TypeVar("Result")

_SMALLEST_READ = 2**16
_LARGEST_READ = 2**23
_MOST_PAGE_BYTES = 2**24
_STAMP_KEYS = ("etag", "lastmodified", "last_modified", "mtime", "updated", "created")


class RemoteFiles(Files):
    """What all servers share: a folder is listed once, with retries."""

    def __init__(self) -> None:
        self._listed: dict[str, list[Member]] = {}

    @abstractmethod
    def names(self) -> list[str]:
        """What this folder holds. A folder's name ends with a slash."""

    @abstractmethod
    def stamp(self, path: str) -> str:
        """Text that changes when the file does. It names the file's entry in the cache."""

    @abstractmethod
    def child(self, folder: str) -> "RemoteFiles": ...

    def entries(self, folder: str) -> list[Member]:
        if folder not in self._listed:
            with self.naming(folder):
                names = self._names_if_listed(folder)
            self._listed[folder] = [
                Member(name.rstrip("/"), posixpath.join(folder, name.rstrip("/")), name.endswith("/"))
                for name in names
                if name.strip("/")
            ]
        return self._listed[folder]

    def _names_if_listed(self, folder: str) -> list[str]:
        try:
            with waiting_for(self.show(folder)) as wait:
                return retrying(self.child(folder).names, wait=wait)
        except FetchError as error:
            if error.again:
                raise
            return []


class HttpFiles(RemoteFiles):
    """A folder on a plain HTTP server."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url

    def chunks(self, name: str, span: Span | None = None) -> Generator[bytes, None, None]:
        start, size = span or (0, None)
        with http.request(http.join_url(self._url, name), start, size=size) as reply:
            if span and not reply.resumed:
                raise FetchError("the server sent all of it when asked for a part", again=False)
            yield from undo_content_encoding(reply.chunks, reply.headers.get("Content-Encoding", ""), name)

    def serves_ranges(self, name: str) -> bool:
        with http.request(http.join_url(self._url, name), 1, size=1) as reply:
            return reply.resumed

    def names(self) -> list[str]:
        """From the page of links that nginx, Apache and Python's server make of a folder."""
        page = b""
        with contextlib.closing(self.chunks("")) as chunks:
            for chunk in chunks:
                if len(page := page + chunk) > _MOST_PAGE_BYTES:
                    raise FetchError("its listing is over the limit of 16 MiB", again=False)
        links = re.findall(r"""href=["'](?:\./)?([^"'/?#:]+/?)["']""", page.decode(errors="replace"), re.IGNORECASE)
        names = (unquote(html.unescape(link)) for link in links)
        return list(dict.fromkeys(name for name in names if "/" not in name[:-1]))

    def describe(self, name: str) -> File:
        headers = self._headers(name)
        size = headers.get("Content-Range", "").rpartition("/")[2] or headers.get("Content-Length", "")
        if not size.isdecimal():
            raise FetchError("the server does not state its size", again=False)
        return File(name, int(size), _http_stamp(headers).strip())

    def stamp(self, name: str) -> str:
        return _http_stamp(self._headers(name))

    def _headers(self, name: str) -> Mapping[str, str]:
        url = http.join_url(self._url, name)
        try:
            with http.request(url, method="HEAD") as reply:
                return reply.headers
        except FetchError as error:
            if error.status not in (403, 405, 501):
                raise
        with http.request(url, size=1) as reply:  # a presigned URL is good for GET alone
            return reply.headers

    def show(self, name: str = "") -> str:
        return redact(http.join_url(self._url, name)).rstrip("/")

    def child(self, name: str) -> RemoteFiles:
        return HttpFiles(http.join_url(self._url, name))


def _http_stamp(headers: Mapping[str, str]) -> str:
    return " ".join(headers.get(key, "") for key in ("ETag", "Last-Modified"))


class FsspecFiles(RemoteFiles):
    """A folder in any of fsspec's file systems."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__()
        self._url = url.rstrip("/")
        self._options = options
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

    def chunks(self, name: str, span: Span | None = None) -> Generator[bytes, None, None]:
        system, path = self._system()
        system.invalidate_cache()
        with self._call(lambda: system.open(f"{path}/{name}", "rb", cache_type="none"), first=True) as file:
            size = _SMALLEST_READ
            start, left = span or (0, sys.maxsize)
            file.seek(start)

            def read() -> bytes:
                """Only a whole read can be timed, so its size follows the line's speed."""
                nonlocal size, left
                started = time.monotonic()
                chunk = self._call(lambda: file.read(min(size, left))) if left else b""
                left -= len(chunk)
                quick = time.monotonic() - started < http.TIMEOUT_SECONDS / 16
                if quick:
                    size = min(4 * size, _LARGEST_READ)
                else:
                    size = max(size // 2, _SMALLEST_READ)
                return chunk

            yield from http.paced(read)

    def names(self) -> list[str]:
        system, path = self._system()
        system.invalidate_cache()
        entries = self._call(lambda: system.ls(path, detail=True), first=True)
        inside = [entry for entry in entries if entry["name"].strip("/") != path.strip("/")]
        return [entry["name"].rstrip("/").rpartition("/")[2] + "/" * (entry["type"] == "directory") for entry in inside]

    def describe(self, name: str) -> File:
        info = self._info(name)
        marks = [
            str(value) for key, value in sorted(info.items()) if key.lower() in (*_STAMP_KEYS, "blob_id") and value
        ]
        return File(name, int(str(info["size"])), " ".join(marks))

    def stamp(self, name: str) -> str:
        info = self._info(name)
        return " ".join(str(value) for key, value in sorted(info.items()) if key.lower() in (*_STAMP_KEYS, "size"))

    def _info(self, name: str) -> Mapping[str, object]:
        system, path = self._system()
        system.invalidate_cache()
        return self._call(lambda: system.info(f"{path}/{name}"), first=True)

    def show(self, name: str = "") -> str:
        return f"{redact(self._url)}/{name}".rstrip("/")

    def child(self, name: str) -> RemoteFiles:
        if name:
            return type(self)(f"{self._url}/{name}", self._options)
        return self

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


class S3Files(FsspecFiles):
    """One streamed GET a file, as over HTTP. It needs no right to list, and an error says what was refused."""

    def _connect(self) -> tuple[Any, str]:
        import s3fs  # type: ignore[import-untyped]

        scheme, _, path = self._url.partition("://")
        options = s3.s3fs_options(scheme.lower(), path.partition("/")[0], self._options)
        system = s3fs.S3FileSystem(**{**options, "skip_instance_cache": True})
        system.retries = 1  # that is, one try
        return system, path

    def _ask(self, method: str, name: str, **more: str) -> dict[str, Any]:
        system, path = self._system()
        bucket, _, key = f"{path}/{name}".partition("/")
        return self._call(lambda: system.call_s3(method, Bucket=bucket, Key=key, **system.req_kw, **more), first=True)

    def chunks(self, name: str, span: Span | None = None) -> Generator[bytes, None, None]:
        from fsspec.asyn import sync

        part = {"Range": f"bytes={span[0]}-{sum(span) - 1}"} if span else {}
        loop = self._system()[0].loop
        reply = self._ask("get_object", name, **part)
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


def remote_files(url: str, storage_options: Mapping[str, Any] | None) -> RemoteFiles:
    if storage_options is not None and not isinstance(storage_options, Mapping):
        raise ConfigError("storage_options is not a mapping: give fsspec's options, such as {'endpoint_url': ...}.")
    if not url.lower().startswith(("http://", "https://")):
        kind: type[FsspecFiles]
        if url.partition("://")[0].lower() in s3.SCHEMES:
            kind = S3Files
        else:
            kind = FsspecFiles
        return kind(url, storage_options or {})
    if storage_options:
        raise ConfigError(f"storage_options has no effect on {redact(url)}. Leave it out, or give an s3:// root.")
    return HttpFiles(url)
