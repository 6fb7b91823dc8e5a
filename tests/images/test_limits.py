import json
import os
import struct
import zlib

import numpy as np
import pytest
import simplejpeg
from PIL import Image

import mindcv_data as md
from mindcv_data.base.errors import UnreadableImageError
from mindcv_data.images import modes
from support.data import encode, output_of, picture, rows, start_python, write_images
from support.images import assert_shows, chunk, load, png_start, retagged, tiff
from support.opening import in_order

UNDER_A_LIMIT = """
import json, pathlib, resource, sys, time
import numpy as np
from mindcv_data.images.picture import Picture
resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
results = {}
for path in pathlib.Path(sys.argv[1]).glob("*.image"):
    start = time.thread_time()
    try:
        picture = Picture(np.fromfile(path, np.uint8))
        outcome = str(picture.pixels().shape)
    except Exception as error:
        outcome = f"{type(error).__name__}: {error}"
    results[path.stem] = outcome, time.thread_time() - start
print(json.dumps(results))
"""


def patched(kind, at, layout, *values, **options):
    data = bytearray(encode(picture(0, 16, 16), kind, **options))
    struct.pack_into(layout, data, at if isinstance(at, int) else data.index(at[0]) + at[1], *values)
    if kind == "PNG":
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return data


def black_png(side, bits, colour, bytes_per_pixel):
    """Valid, and made without compressing it all."""
    packer, rows = zlib.compressobj(9, wbits=-15), bytes((1 + side * bytes_per_pixel) * (side // 100))
    piece = packer.compress(rows) + packer.flush(zlib.Z_FULL_FLUSH)
    stream = b"x\xda" + piece * 100 + packer.flush() + struct.pack(">HH", 100 * len(rows) % 65521, 1)
    return png_start(side, side, bits, colour) + chunk(b"IDAT", stream) + chunk(b"IEND", b"")


def test_refusals_are_quick_and_true_in_3_gb(tmp_path):
    side, small = 13_000, picture(0, 16, 16)
    claims, memory = "UnreadableImageError: it claims 13,000 x 13,000", "ImageMemoryError: there is not enough memory"
    sized = {"ImageWidth": side, "ImageLength": side}
    cases = {
        "gif screen": (patched("GIF", 6, "<HH", side, side), claims),
        "gif frame": (patched("GIF", (b",\0\0\0\0\x10\0", 5), "<HH", side, side), claims),
        "png": (patched("PNG", 16, ">II", side, side), claims),
        "jpeg": (patched("JPEG", (b"\xff\xc0", 5), ">HH", side, side), claims),
        "progressive": (patched("JPEG", (b"\xff\xc2", 5), ">HH", side, side, progressive=True), claims),
        "bmp": (patched("BMP", 18, "<II", side, side), claims),
        "ppm": (b"P6 13000 13000 255 abc", claims),
        "tiff": (retagged(tiff(small), **sized, RowsPerStrip=side), claims),
        "lzw tiff": (retagged(tiff(small[:, :, 0], compression="lzw"), **sized, RowsPerStrip=side), "missing"),
        "tiff tile": (retagged(tiff(small, tile=(16, 16), compression="lzw"), TileWidth=2**30), "over the limit"),
        "jpeg 2000": (patched("JPEG2000", (b"ihdr", 4), ">II", 20_000, 20_000), "over the limit"),
        "valid png": (black_png(16_000, 16, 6, 8), memory),
        "huge png": (patched("PNG", 16, ">II", 20_000, 20_000), "over the limit"),
    }
    for name, (data, _) in cases.items():
        (tmp_path / f"{name}.image").write_bytes(data)
    results = json.loads(output_of(start_python(UNDER_A_LIMIT, tmp_path)))
    assert {name: results[name] for name, (_, words) in cases.items() if words not in results[name][0]} == {}
    assert max(seconds for _, seconds in results.values()) < 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_running_out_of_memory_is_not_the_files_fault(kind, monkeypatch):
    def fail(*given, **options):
        raise MemoryError

    data = encode(Image.fromarray(picture()).convert("RGB" if kind == "JPEG" else "LA"), kind)
    monkeypatch.setattr(modes, "_flatten", fail)
    monkeypatch.setattr(simplejpeg, "decode_jpeg", fail)
    with pytest.raises(MemoryError, match="more memory") as caught:
        load(data)
    assert isinstance(caught.value, md.DataError) and not isinstance(caught.value, UnreadableImageError)


def test_a_jpeg_with_endless_scans_is_refused():
    data = encode(picture(), progressive=True).tobytes()
    start = data.index(b"\xff\xda")
    with pytest.raises(UnreadableImageError, match="more than 256 scans"):
        load(data[:start] + data[start : data.index(b"\xff\xc4", start)] * 300 + data[start:])


def test_converting_in_bands_changes_no_pixel(monkeypatch):
    image = Image.fromarray(np.dstack([picture(), picture(1)[:, :, 0]]))
    files = [encode(image, "PNG"), encode(image.convert("P"), "PNG"), encode(image.convert("LA"), "PNG")]
    whole = [load(data) for data in files]
    monkeypatch.setattr(modes, "BAND_PIXELS", 64 * 5)
    for data, expected in zip(files, whole, strict=True):
        assert_shows(data, expected)


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
def test_a_huge_file_is_refused_by_name(tmp_path):
    os.truncate(write_images(tmp_path, "a/1.jpg") / "a/1.jpg", 2**33)
    with pytest.raises(md.CorruptDataError, match=r"1\.jpg.*limit of 1 GiB"):
        rows(md.create_loader(in_order(tmp_path), 1, transform=md.create_transforms()))
