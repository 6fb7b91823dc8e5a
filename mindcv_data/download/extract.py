"""Unpack an archive without writing outside the folder given."""

import gzip
import os
import shutil
import tarfile
from pathlib import PurePosixPath

from ..errors import CorruptDataError


def stays_inside(name: str) -> bool:
    """Whether a relative name from an archive or an index is below the folder it is joined to."""
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts and not {"\\", "\0"} & set(name)


def gunzip(archive: str, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    with gzip.open(archive) as packed, open(os.path.join(folder, os.path.basename(archive)[:-3]), "wb") as plain:
        shutil.copyfileobj(packed, plain)


def untar(archive: str, folder: str) -> None:
    with tarfile.open(archive, "r|*") as tar:
        for member in tar:
            if not stays_inside(member.name) or not (member.isfile() or member.isdir()):
                raise CorruptDataError(
                    f"{archive} holds {member.name!r}, which is a link, a device or a path outside its folder. "
                    "Nothing was installed: get the archive from another source."
                )
            target = os.path.join(folder, member.name)
            os.makedirs(target if member.isdir() else os.path.dirname(target), exist_ok=True)
            if content := tar.extractfile(member):
                with open(target, "wb") as file:
                    shutil.copyfileobj(content, file)
