"""AVIF, where Pillow was built with it."""

import io
import re

from PIL import features

from ..errors import UnreadableImageError
from .depth import ValueRange
from .limits import check_memory, check_size
from .modes import Decoded, show
from .orientation import stated_orientation

_METADATA_ITEM = re.compile(rb"(infe\x02.{7}|infe\x03.{9})(?:Exif|mime)", re.DOTALL)


def can_read_avif() -> bool:
    return "avif" in features.modules and features.check_module("avif")


def is_avif(data: bytes) -> bool:
    brands = data[8 : min(256, int.from_bytes(data[:4], "big"))]
    return data[4:8] == b"ftyp" and (b"avif" in brands or b"avis" in brands)


def read(data: bytes, value_range: ValueRange | None) -> Decoded:
    if not can_read_avif():
        raise UnreadableImageError("it is an AVIF, which this Pillow cannot read. Run `pip install -U 'pillow>=11.3'`")
    from PIL import AvifImagePlugin

    # Damaged metadata would stop the decoder, which skips items of unknown type. The orientation is not among them.
    image = AvifImagePlugin.AvifImageFile(io.BytesIO(_METADATA_ITEM.sub(rb"\1skip", data)))
    check_size(*image.size)
    check_memory(*image.size, 19)
    return show(image)._replace(orientation=stated_orientation(image.info.get("exif", b"")))
