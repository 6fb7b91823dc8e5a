"""Folders as archives, written by the standard library."""

import tarfile
import zipfile
from pathlib import Path


def archive(folder, path, wrapper="", method=zipfile.ZIP_DEFLATED):
    """A zip or a tar, by the path's suffix. Its members are in reverse order, which must not matter."""
    files = sorted(Path(folder).rglob("*"), reverse=True)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", method) as packed:
            for file in files:
                packed.write(file, f"{wrapper}{file.relative_to(folder)}")
    else:
        with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as packed:
            for file in files:
                packed.add(file, f"{wrapper}{file.relative_to(folder)}", recursive=False)
    return path
