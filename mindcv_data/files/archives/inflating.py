"""A compressed tar can be read only from its start, so it is refused, or inflated once into a nameless file."""

import bz2
import gzip
import lzma
import os
import shlex
import tempfile
import zlib
from collections.abc import Callable
from typing import IO, BinaryIO

from ...base.bars import progress_bar
from ...base.errors import ConfigError, CorruptDataError, DownloadError

ALWAYS_INFLATED_BYTES = 2**30
_MOST_RATIO = 100
_OPENERS: dict[bytes, Callable[[BinaryIO], IO[bytes] | gzip.GzipFile]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def is_compressed(file: BinaryIO) -> bool:
    start = os.pread(file.fileno(), 262, 0)
    return start.startswith(tuple(_OPENERS)) and start[257:] != b"ustar"


def no_random_access(path: str) -> ConfigError:
    return ConfigError(
        f"{path} is a compressed tar, which has no random access. Decompress it to a plain .tar, or convert it with "
        f"the key inflate_tar, as in `mindcv-data pack {shlex.quote(path)} inflate_tar=true -o packed`."
    )


def inflated_copy(path: str, folder: str) -> BinaryIO:
    """The plain tar, in a file that is gone once it is closed or its process ends."""
    size = os.path.getsize(path)
    with open(path, "rb") as file, progress_bar(f"inflating {os.path.basename(path)}", size, "B") as bar:
        start = os.pread(file.fileno(), 8, 0)
        stream = next(opener for mark, opener in _OPENERS.items() if start.startswith(mark))(file)
        try:
            os.makedirs(folder, exist_ok=True)
            copy = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            while chunk := _next_chunk(stream, path):
                copy.write(chunk)
                bar.update(file.tell() - bar.n)
                if copy.tell() > max(ALWAYS_INFLATED_BYTES, _MOST_RATIO * file.tell()):
                    copy.close()
                    raise CorruptDataError(
                        f"{path} inflates past the limit of 1 GiB and {_MOST_RATIO} times its size. If that is right, "
                        "decompress it yourself."
                    )
            copy.flush()
        except OSError as error:
            raise DownloadError(
                f"cannot inflate {path} in {folder}: {error.strerror}. Free some space, or change cache_dir."
            ) from None
    return copy


def _next_chunk(stream: IO[bytes] | gzip.GzipFile, path: str) -> bytes:
    try:
        return stream.read(2**20)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise CorruptDataError(f"{path} is cut short or damaged: {error}. Copy it again.") from None
