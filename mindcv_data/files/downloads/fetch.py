"""Fetch one file of known checksum from the first mirror that has it."""

import contextlib
import functools
import hashlib
import os
import time
from collections.abc import Sequence

from ...base.bars import progress_bar
from ...base.checks import show_bytes
from ...base.errors import DownloadError
from ...base.names import redact
from ..http import FetchError, join_url, request, retrying
from ..locks import is_held, open_lockable, try_lock, write_all
from ..waits import Wait

_HEADWAY_BYTES = 2**20  # a mirror that has sent this much more is worth going on with


def file_md5(path: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def fetch(path: str, md5: str, mirrors: Sequence[str], most_bytes: int, advice: str, wait: Wait) -> None:
    """Leave the right bytes at `path`. What an earlier attempt left there is continued."""
    name = os.path.basename(path)
    with contextlib.suppress(OSError):  # a file system without flock
        if is_held(path):
            os.remove(path)  # a stopped process may yet wake and write to it
    if os.path.exists(path) and file_md5(path) == md5:
        return
    failures = []
    for mirror in mirrors:
        url = join_url(mirror, name)
        reached = _size(path)
        while True:
            wait.cause = f"asking {redact(url)}"
            try:
                return retrying(functools.partial(_attempt, url, path, md5, most_bytes, wait), wait=wait)
            except FetchError as error:
                if not error.again or _size(path) < reached + _HEADWAY_BYTES:
                    failures.append(f"{redact(url)}: {error}")
                    break
                reached = _size(path)
    raise DownloadError(f"could not download {name} ({'; '.join(failures)}). {advice}")


def _size(path: str) -> int:
    if os.path.exists(path):
        return os.path.getsize(path)
    return 0


def _attempt(url: str, path: str, md5: str, most_bytes: int, wait: Wait) -> None:
    held = _size(path)
    with request(url, held) as reply:
        held = held if reply.resumed else 0
        length = reply.headers.get("Content-Length", "")
        total = held + int(length) if length.isdecimal() else None
        with open_lockable(path, os.O_CREAT) as file, progress_bar(os.path.basename(path), total, "B") as bar:
            with contextlib.suppress(OSError):
                try_lock(file)
            file.truncate(file.seek(held))
            bar.update(held)
            for chunk in reply.chunks:
                write_all(file, chunk)
                bar.update(len(chunk))
                wait.cause = f"{show_bytes(file.tell())} of {os.path.basename(path)} have come"
                if not bar.disable:  # the bar speaks for it
                    wait.since = time.monotonic()
                if file.tell() > most_bytes:
                    break
    found = file_md5(path)
    if found != md5:
        os.remove(path)
        if "html" in reply.headers.get("Content-Type", ""):
            what = "a web page"
        else:
            what = "other bytes"
        # After a resume the fault may lie in the old part, so the same mirror gets a fresh start.
        raise FetchError(f"sent {what}, with MD5 {found} in place of {md5}", again=held > 0)
