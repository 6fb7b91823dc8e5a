"""Unpack an archive without writing outside the folder given."""

import gzip
import os
import shutil
import tarfile

from ...base.errors import CorruptDataError
from ..base import stays_inside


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
