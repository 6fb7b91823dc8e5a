"""Fetch one file of known checksum from the first mirror that has it."""

import functools
import hashlib
import os
from collections.abc import Sequence

from ..bars import progress_bar
from ..errors import DownloadError
from ..names import redact
from .http import FetchError, join_url, request, retrying


def file_md5(path: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def fetch(path: str, md5: str, mirrors: Sequence[str], most_bytes: int, advice: str) -> None:
    """Leave the right bytes at `path`. What an earlier attempt left there is continued."""
    name = os.path.basename(path)
    if os.path.exists(path) and file_md5(path) == md5:
        return
    failures = []
    for mirror in mirrors:
        url = join_url(mirror, name)
        try:
            return retrying(functools.partial(_attempt, url, path, md5, most_bytes))
        except FetchError as error:
            failures.append(f"{redact(url)}: {error}")
    raise DownloadError(f"could not download {name} ({'; '.join(failures)}). {advice}")


def _attempt(url: str, path: str, md5: str, most_bytes: int) -> None:
    held = os.path.getsize(path) if os.path.exists(path) else 0
    with request(url, held) as reply:
        held = held if reply.resumed else 0
        length = reply.headers.get("Content-Length", "")
        total = held + int(length) if length.isdecimal() else None
        with open(path, "ab" if held else "wb") as file, progress_bar(os.path.basename(path), total, "B") as bar:
            bar.update(held)
            for chunk in reply.chunks:
                file.write(chunk)
                bar.update(len(chunk))
                if file.tell() > most_bytes:
                    break
    found = file_md5(path)
    if found != md5:
        os.remove(path)
        what = "a web page" if "html" in reply.headers.get("Content-Type", "") else "other bytes"
        # After a resume the fault may lie in the old part, so the same mirror gets a fresh start.
        raise FetchError(f"sent {what}, with MD5 {found} in place of {md5}", again=held > 0)
