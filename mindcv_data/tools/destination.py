"""The folders that a pack writes: what may be replaced there, and the transaction that replaces it."""

import contextlib
import os
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Collection, Iterator

import msgspec

from ..base import durable
from ..base.errors import ConfigError, DataError, DownloadError, listing
from ..base.names import is_url, local_path, redact
from ..base.split_names import split_kind
from ..files import locks
from ..files.base import is_hidden
from ..files.http import Cancelled
from ..files.local import DISK
from ..files.waits import Wait
from ..formats.listing import subfolders
from ..formats.shards.journal import JOURNAL, LOCK, STAGING, Journal, has_leftovers, read_journal, swapping
from ..formats.shards.manifest import INDEX_NAMES, holds_shards
from ..formats.shards.mds import INDEX_NAME
from ..formats.shards.sidecar import ROSTER_NAME, SIDECAR_NAME

_SHARD_FILE = re.compile(r"(shard\.\d+|\d{6})\.mds(\.\w+)?|compression\.txt")
_DRAFT = f"{JOURNAL}.part"


class Destination:
    """A root whose subfolders are splits or, with `is_split`, one split's own folder. That split is named ""."""

    def __init__(self, out: object, is_split: bool) -> None:
        if is_url(out):
            raise ConfigError(f"cannot pack to {redact(str(out))}. Pack to a local folder, and upload that.")
        self.base = local_path("out", out)
        self._is_split = is_split

    def folder(self, split: str) -> str:
        if split:
            return os.path.join(self.base, split)
        return self.base

    def _splits(self) -> list[str]:
        if not os.path.isdir(self.base):
            return []
        if self._is_split:
            return [""]
        return [name for name in subfolders(DISK, self.base) if split_kind(name)]

    def packed_splits(self) -> list[str]:
        return [split for split in self._splits() if holds_shards(self.folder(split))]

    def recover(self) -> str | None:
        """Finish or undo a pack that was stopped. Returns its request if it had committed."""
        if self._is_split and swapping(self.base) and not read_journal(self.base):
            raise ConfigError(
                f"packing into {os.path.dirname(self.base)} was interrupted, or is still running. Run that "
                "`mindcv-data pack` command again first."
            )
        for split in self._splits():
            if split and read_journal(self.folder(split)):  # left by pack_dataset
                Destination(self.folder(split), is_split=True).recover()
        stopped = has_leftovers(self.base)
        splits = [
            split
            for split in self._splits()
            if has_leftovers(self.folder(split)) or (stopped and not os.listdir(self.folder(split)))
        ]
        if not stopped and not splits:
            return None
        journal = read_journal(self.base)
        with self._held({*splits, *(journal.files if journal else ())}):
            journal = read_journal(self.base)
        return journal.request if journal else None

    @contextlib.contextmanager
    def replacing(
        self, written: Collection[str], removed: Collection[str], overwrite: bool, request: str
    ) -> Iterator[dict[str, str]]:
        """Yields an empty folder for each split to be written. When the block ends, they all take the splits' place."""
        splits = [*written, *removed]
        journal = Journal(run=uuid.uuid4().hex, request=request, files={})
        for split in splits:
            _check(self.folder(split), overwrite)
        with self._held(splits):
            for split in splits:
                _check(self.folder(split), overwrite)
            if read_journal(self.base):
                raise ConfigError(f"another process has just packed into {self.base}. Pack from one process only.")
            staged = {split: journal.staging(self.folder(split)) for split in written}
            for folder in staged.values():
                os.makedirs(folder)
            yield staged
            for split in written:
                durable.sync_tree(os.path.dirname(staged[split]))
                durable.sync(self.folder(split))
            journal.files = {split: sorted(os.listdir(staged[split])) if split in staged else [] for split in splits}
            draft = os.path.join(self.base, _DRAFT)
            with open(draft, "w") as file:
                file.write(msgspec.json.encode(journal).decode())
            durable.sync(draft)
            durable.rename(draft, os.path.join(self.base, JOURNAL))

    @contextlib.contextmanager
    def _held(self, splits: Collection[str]) -> Iterator[None]:
        """Lock these splits. Afterwards, swap in what the journal has committed, and clear away all else."""
        is_new = not os.path.exists(self.base)
        try:
            with _locked(self.base, lambda: self._prune(splits)), contextlib.ExitStack() as held:
                for split in sorted(filter(None, splits)):
                    held.enter_context(_locked(self.folder(split)))
                try:
                    yield
                    if journal := read_journal(self.base):
                        self._swap(journal)
                except BaseException:
                    if not read_journal(self.base):
                        with contextlib.suppress(OSError):
                            self._discard(splits)
                    raise
                self._discard(splits)
            # It goes last, so that a rerun after a stop at any earlier step knows that its work is done.
            if journal and read_journal(self.base) == journal:
                os.remove(os.path.join(self.base, JOURNAL))
        except DataError:
            raise
        except OSError as error:
            if os.path.exists(os.path.join(self.base, JOURNAL)):
                raise DownloadError(
                    f"packing into {self.base} was interrupted: {error}. The new shards are whole; run the same pack "
                    "again to finish."
                ) from None
            raise DownloadError(
                f"cannot write shards in {self.base}: {error}. Give a folder that is writable and has room."
            ) from None
        finally:
            if is_new and not _listed(self.base):
                with contextlib.suppress(OSError):
                    os.rmdir(self.base)

    def _swap(self, journal: Journal) -> None:
        """Any step may be repeated. Every old index goes before a new one comes, for those who read over a server."""
        durable.sync(self.base)
        folders = {self.folder(split): names for split, names in journal.files.items()}
        for folder, names in folders.items():
            kept = set(names) - ({INDEX_NAME} & set(_listed(journal.staging(folder))))
            for name in sorted(set(_listed(folder)) - kept, key=lambda name: name not in INDEX_NAMES):
                if _is_dataset_file(name):
                    os.remove(os.path.join(folder, name))
        for folder in filter(os.path.isdir, folders):
            durable.sync(folder)
        for folder in folders:
            for name in sorted(_listed(journal.staging(folder)), key=lambda name: name == INDEX_NAME):
                os.replace(os.path.join(journal.staging(folder), name), os.path.join(folder, name))
            durable.sync(folder)

    def _discard(self, splits: Collection[str]) -> None:
        for folder in map(self.folder, splits):
            if STAGING in _listed(folder):
                shutil.rmtree(os.path.join(folder, STAGING))
        if _DRAFT in _listed(self.base):
            os.remove(os.path.join(self.base, _DRAFT))

    def _prune(self, splits: Collection[str]) -> None:
        for folder in map(self.folder, filter(None, splits)):
            if os.path.isdir(folder) and not (os.listdir(folder) or os.path.islink(folder) or os.path.ismount(folder)):
                os.rmdir(folder)


def _listed(folder: str) -> list[str]:
    if os.path.isdir(folder):
        return os.listdir(folder)
    return []


def _is_dataset_file(name: str) -> bool:
    return name in (*INDEX_NAMES, SIDECAR_NAME, ROSTER_NAME) or _SHARD_FILE.fullmatch(name) is not None


def _check(folder: str, overwrite: bool) -> None:
    present = sorted(_listed(folder))
    if others := [name for name in present if not is_hidden(name) and not _is_dataset_file(name)]:
        raise ConfigError(
            f"{folder} holds other files ({listing(others, 3)}). Give each split a new folder, as in packed/train."
        )
    if any(map(_is_dataset_file, present)) and not overwrite:
        raise ConfigError(f"{folder} already holds shards. Pack to another folder, or ask to overwrite them.")


@contextlib.contextmanager
def _locked(folder: str, tidy: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A pack never waits for this lock, and so never takes it from one that is only paused."""
    path = os.path.join(folder, LOCK)
    at_once = threading.Event()
    at_once.set()
    try:
        with locks.locked(path, Wait(folder, background=True), at_once):
            try:
                yield
            finally:
                tidy()  # if this fails, the file stays, and shows that something is left
                os.remove(path)
    except Cancelled:
        raise ConfigError(
            f"another process is packing into {folder}. Pack from one process only; if none is running, delete {path}."
        ) from None
