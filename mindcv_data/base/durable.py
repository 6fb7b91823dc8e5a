"""Flush files to disk, so that what a rename publishes is still whole after a power cut."""

import errno
import os


def sync(path: str) -> None:
    """Flush a file's bytes, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # some network mounts cannot
            raise
    finally:
        os.close(descriptor)


def sync_tree(path: str) -> None:
    """Flush a file, or a folder with all that is in it."""
    if os.path.isdir(path):
        for name in os.listdir(path):
            sync_tree(os.path.join(path, name))
    sync(path)


def rename(source: str, target: str) -> None:
    """Rename, and flush the new name. Call `sync_tree(source)` first."""
    os.replace(source, target)
    sync(os.path.dirname(os.path.abspath(target)))
