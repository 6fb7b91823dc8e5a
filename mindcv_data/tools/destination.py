"""The folder that a split is packed into: what may be replaced there, and in which order."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from typing import Any

import filelock

from ..errors import ConfigError, DataError, DownloadError, listing
from ..names import is_url, local_path, redact
from ..sources.scan import is_hidden
from ..sources.shards.manifest import INDEX_NAMES
from ..sources.shards.mds import INDEX_NAME
from ..sources.shards.sidecar import ROSTER_NAME, SIDECAR_NAME

_STAGING = ".packing"
_SHARD_FILE = re.compile(r"(shard\.\d+|\d{6})\.mds(\.\w+)?|compression\.txt")


def _is_dataset_file(name: str) -> bool:
    return name in (*INDEX_NAMES, SIDECAR_NAME, ROSTER_NAME) or _SHARD_FILE.fullmatch(name) is not None


def check_destination(out: Any, overwrite: bool) -> str:
    if is_url(out):
        raise ConfigError(f"cannot pack to {redact(out)}. Pack to a local folder, and upload that.")
    folder = local_path("out", out)
    present = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    if others := [name for name in present if not is_hidden(name) and not _is_dataset_file(name)]:
        raise ConfigError(
            f"{folder} holds other files ({listing(others, 3)}). Give each split a new folder, as in packed/train."
        )
    interrupted = _STAGING in present and not set(INDEX_NAMES) & set(present)
    if any(map(_is_dataset_file, present)) and not interrupted and not overwrite:
        raise ConfigError(f"{folder} already holds shards. Pack to another folder, or ask to overwrite them.")
    return folder


@contextlib.contextmanager
def staged(folder: str) -> Iterator[str]:
    """Shards that are being replaced stay whole until the new ones are."""
    staging = os.path.join(folder, _STAGING, "files")
    try:
        os.makedirs(os.path.dirname(staging), exist_ok=True)
        with filelock.FileLock(os.path.join(folder, _STAGING, "lock"), timeout=0):
            shutil.rmtree(staging, ignore_errors=True)
            os.mkdir(staging)
            try:
                yield staging
                for name in sorted(
                    filter(_is_dataset_file, os.listdir(folder)), key=lambda name: name not in INDEX_NAMES
                ):
                    os.remove(os.path.join(folder, name))
                for name in sorted(os.listdir(staging), key=lambda name: name == INDEX_NAME):
                    os.rename(os.path.join(staging, name), os.path.join(folder, name))
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        shutil.rmtree(os.path.dirname(staging), ignore_errors=True)
    except DataError:
        raise
    except filelock.Timeout:
        raise ConfigError(f"another process is packing into {folder}. Pack from one process only.") from None
    except OSError as error:
        raise DownloadError(
            f"cannot write shards in {folder}: {error}. Give a folder that is writable and has room."
        ) from None
