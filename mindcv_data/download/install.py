"""Put a dataset under a root: once, however many processes ask, and whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Sequence

import filelock

from ..errors import DataError, DownloadError
from .catalogue import CATALOGUE, MIRRORS_VARIABLE, choose_mirrors
from .extract import gunzip, untar
from .fetch import fetch, file_md5
from .shapes import draw_shapes

MARKER = ".mindcv_data.json"
FOLDER_VERSION = 1
_LOCK_SECONDS = 4 * 3600  # another rank may be downloading over a slow line


def dataset_folder(name: str, root: str) -> str:
    return os.path.join(root, CATALOGUE[name].folder if name in CATALOGUE else name)


def install(name: str, root: str, mirrors: str | Sequence[str] | None = None) -> str:
    """Download a dataset of the catalogue, or draw `shapes`, and return its folder."""
    if name == "shapes":
        return _build_once(name, root, lambda _work, folder: draw_shapes(folder))
    entry = CATALOGUE[name]
    urls = choose_mirrors(entry, mirrors)
    advice = f"Put {', '.join(entry.md5)} in {root} by hand and run again, or set mirrors= or {MIRRORS_VARIABLE}."

    def build(work: str, folder: str) -> None:
        archives = []
        for file_name, md5 in entry.md5.items():
            archive = os.path.join(root, file_name)
            if not (os.path.isfile(archive) and file_md5(archive) == md5):
                note = f"{archive} is there, but its MD5 is not {md5}. " if os.path.isfile(archive) else ""
                archive = os.path.join(work, file_name)
                fetch(archive, md5, urls, entry.most_bytes, note + advice)
            archives.append(archive)
        for archive in archives:
            if archive.endswith((".tar.gz", ".tgz")):
                untar(archive, os.path.dirname(folder))
            else:
                gunzip(archive, folder)

    return _build_once(name, root, build)


def _build_once(name: str, root: str, build: Callable[[str, str], None]) -> str:
    target = dataset_folder(name, root)
    work = os.path.join(root, f".{name}.partial")
    unpacked = os.path.join(work, "unpacked")
    try:
        os.makedirs(root, exist_ok=True)
        with filelock.FileLock(os.path.join(root, f".{name}.lock"), timeout=_LOCK_SECONDS):
            if os.path.isdir(target) and os.listdir(target):
                return target  # the reader names whatever is wrong with it; it is not ours to replace
            shutil.rmtree(unpacked, ignore_errors=True)
            os.makedirs(unpacked)
            folder = dataset_folder(name, unpacked)
            build(work, folder)
            with open(os.path.join(folder, MARKER), "w", encoding="utf-8") as marker:
                json.dump({"version": FOLDER_VERSION, "dataset": name}, marker)
            os.rename(folder, target)
            shutil.rmtree(work)
    except DataError:
        raise
    except filelock.Timeout as error:
        raise DownloadError(f"another process has held {error.lock_file} for 4 hours. Stop it and run again.") from None
    except OSError as error:
        raise DownloadError(
            f"cannot put {name} in {root}: {error}. Give a root that is writable and has room."
        ) from None
    return target
