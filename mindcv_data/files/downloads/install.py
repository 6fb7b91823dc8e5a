"""Put a dataset under a root: once, however many processes ask, and whole or not at all."""

import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Sequence

from ...base import durable
from ...base.errors import DataError, DownloadError
from .. import locks
from ..waits import Wait, waiting_for
from .catalogue import CATALOGUE, MIRRORS_VARIABLE, choose_mirrors
from .extract import gunzip, untar
from .fetch import fetch, file_md5
from .shapes import LAYERS, SCENES, draw_layers, draw_scenes, draw_shapes

MARKER = ".mindcv_data.json"
FOLDER_VERSION = 1

Build = Callable[[str, str, Wait], None]  # (a folder for archives, the folder to fill, the wait to explain)

_DRAWN = {"shapes": draw_shapes, SCENES: draw_scenes, LAYERS: draw_layers}


def dataset_folder(name: str, root: str) -> str:
    return os.path.join(root, CATALOGUE[name].folder if name in CATALOGUE else name)


def install(name: str, root: str, mirrors: str | Sequence[str] | None = None) -> str:
    """Download a dataset of the catalogue, or draw `shapes`, and return its folder."""
    if name in _DRAWN:
        return _build_once(name, root, lambda _work, folder, _wait: _DRAWN[name](folder))
    entry = CATALOGUE[name]
    urls = choose_mirrors(entry, mirrors)
    advice = f"Put {', '.join(entry.md5)} in {root} by hand and run again, or set mirrors= or {MIRRORS_VARIABLE}."

    def build(work: str, folder: str, wait: Wait) -> None:
        archives = []
        for file_name, md5 in entry.md5.items():
            archive = os.path.join(root, file_name)
            if not (os.path.isfile(archive) and file_md5(archive) == md5):
                note = ""
                if os.path.isfile(archive):
                    note = f"{archive} is there, but its MD5 is not {md5}. "
                archive = os.path.join(work, file_name)
                fetch(archive, md5, urls, entry.most_bytes, note + advice, wait)
            archives.append(archive)
        wait.cause = "unpacking it"
        for archive in archives:
            if archive.endswith((".tar.gz", ".tgz")):
                untar(archive, os.path.dirname(folder))
            else:
                gunzip(archive, folder)

    return _build_once(name, root, build)


def _build_once(name: str, root: str, build: Build) -> str:
    target = dataset_folder(name, root)
    try:
        with waiting_for(f"{name} in {root}") as wait:
            while True:
                with locks.locked(os.path.join(root, f".{name}.lock"), wait) as lock, locks.heartbeat(lock):
                    if os.path.isdir(target) and os.listdir(target):
                        return target  # the reader names whatever is wrong with it; it is not ours to replace
                    work = os.path.join(root, f".{name}.{uuid.uuid4().hex}.partial")
                    try:
                        _adopt_earlier_work(name, work, lock)
                        _build_and_publish(name, work, build, lock, wait)
                    except (OSError, DataError):
                        if locks.has_its_name(lock):
                            shutil.rmtree(os.path.join(work, "unpacked"), ignore_errors=True)  # the archives stay
                            raise
                    shutil.rmtree(work, ignore_errors=True)
    except DataError:
        raise
    except OSError as error:
        raise DownloadError(
            f"cannot put {name} in {root}: {error}. Give a root that is writable and has room."
        ) from None


def _adopt_earlier_work(name: str, work: str, lock: io.FileIO) -> None:
    """Keep what was downloaded. The folder gets a new name, as its process may only be stopped, and wake up."""
    root = os.path.dirname(work)
    for entry in os.listdir(root):
        if re.fullmatch(rf"\.{name}(\.[0-9a-f]{{32}})?\.partial", entry) and locks.has_its_name(lock):
            shutil.rmtree(work, ignore_errors=True)
            os.rename(os.path.join(root, entry), work)


def _build_and_publish(name: str, work: str, build: Build, lock: io.FileIO, wait: Wait) -> None:
    unpacked = os.path.join(work, "unpacked")
    shutil.rmtree(unpacked, ignore_errors=True)
    folder = dataset_folder(name, unpacked)
    marker = os.path.join(folder, MARKER)
    os.makedirs(folder)
    with open(marker, "w", encoding="utf-8") as file:
        json.dump({"version": FOLDER_VERSION, "dataset": name}, file)
    build(work, folder, wait)
    durable.sync_tree(folder)
    for archive in set(os.listdir(work)) - {"unpacked"}:  # now, since no later run writes beside a whole dataset
        os.remove(os.path.join(work, archive))
    # The marker came first. If it is gone, another process has taken the folder, and this one is only the rest.
    if os.path.exists(marker) and locks.has_its_name(lock):
        durable.rename(folder, dataset_folder(name, os.path.dirname(work)))
