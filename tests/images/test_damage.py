"""All pixels there: it loads. Pixels missing or damaged: it is refused."""

import contextlib
import itertools
import re
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

import mindcv_data as md
from mindcv_data.base.errors import UnreadableImageError
from mindcv_data.images.picture import Picture
from support.data import encode, picture, rows, shared
from support.images import assert_refused, assert_shows, by_pillow, chunk, load, png_start, tiff

PHOTO = picture(0, 64, 64)
END = b"\xff\xd9"
ROWS = b"".join(b"\0" + row.tobytes() for row in PHOTO)


def saved(kind="JPEG", mode="RGB", **options):
    return encode(Image.fromarray(PHOTO).convert(mode), kind, **options).tobytes()


JPEGS = {
    "plain": saved(),
    "grey": saved(mode="L"),
    "progressive": saved(progressive=True),
    "restarts": saved(restart_marker_rows=1),
    "progressive restarts": saved(progressive=True, restart_marker_rows=1),
    "cmyk": saved(mode="CMYK"),
    "progressive cmyk": saved(mode="CMYK", progressive=True),
    "rare sampling": cv2.imencode(".jpg", PHOTO, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x411111])[1].tobytes(),
    "lossless": bytes(imagecodecs.jpeg8_encode(PHOTO[:, :, 0].copy(), lossless=True)),
}
FILES = JPEGS | {
    "png": saved("PNG"),
    "palette png": saved("PNG", "P", transparency=3),
    "deep png": cv2.imencode(".png", PHOTO * np.uint16(257))[1].tobytes(),
    "gif": saved("GIF"),
    "webp": saved("WEBP"),
    "webp with exif": saved("WEBP", lossless=True, exif=b"Exif\0\0II*\0\xff\xff\xff\x7f"),
    "bmp": saved("BMP"),
    "palette bmp": saved("BMP", "P"),
    "ppm": saved("PPM"),
    "plain pgm": b"P2 64 64 255\n" + " ".join(map(str, PHOTO[:, :, 0].ravel())).encode() + b"\n",
    "deep ppm": b"P6 64 64 1020\n" + (PHOTO * np.uint16(4)).astype(">u2").tobytes(),
    "tiff": tiff(PHOTO, rowsperstrip=16),
    "lzw tiff": tiff(PHOTO, compression="lzw", tile=(32, 32)),
    "jpeg tiff": tiff(PHOTO, compression="jpeg", rowsperstrip=32),
    "avif": saved("AVIF"),
    "jp2": saved("JPEG2000"),
}


def before_scan(data, extra):
    return data.replace(b"\xff\xda", extra + b"\xff\xda", 1)


ODDITIES = {
    "no end marker": lambda data: data[:-2],
    "half an end marker": lambda data: data[:-1],
    "zeros for an end marker": lambda data: data[:-2] + bytes(500),
    "text for an end marker": lambda data: data[:-2] + b"a trailer" * 50,
    "zeros before the end marker": lambda data: data[:-2] + bytes(500) + END,
    "padding of another byte": lambda data: data[:-2] + b"\xa5" * 99 + END,
    "a few spare bytes": lambda data: data[:-2] + bytes(range(128, 136)) + END,
    "data after the end marker": lambda data: data + bytes(range(256)),
    "a second image for an end marker": lambda data: data[:-2] + saved(quality=10),
    "stray bytes": lambda data: before_scan(data, b"\1\xff\x12\3"),
    "fill bytes": lambda data: before_scan(data, b"\xff\xff"),
    "an empty comment": lambda data: before_scan(data, b"\xff\xfe\0\0"),
    "huge comments": lambda data: before_scan(data, (b"\xff\xfe\xff\xff" + END * 32766 + b"!") * 20),
    "a broken profile": lambda data: before_scan(data, b"\xff\xe2\0\x0eICC_PROFILE\0"),
    "broken exif": lambda data: before_scan(data, b"\xff\xe1\0\x0cExif\0\0MM\0*"),
    "an unknown JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
    "a cut comment after the pixels": lambda data: data[:-2] + b"\xff\xfe\x10\0cut",
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("name", JPEGS)
def test_a_whole_jpeg_loads(name, oddity):
    assert_shows(ODDITIES[oddity](JPEGS[name]), by_pillow(JPEGS[name]))


@pytest.mark.parametrize("shrink", [2, 8])
@pytest.mark.parametrize("name", ["plain", "grey", "progressive"])
def test_an_odd_jpeg_shrinks_as_a_clean_one(name, shrink):
    assert_shows(JPEGS[name][:-2], load(JPEGS[name], shrink), shrink=shrink)


@pytest.mark.parametrize("name", JPEGS)
def test_a_jpeg_cut_anywhere_is_refused_behind_any_complaint(name):
    data = JPEGS[name]
    first = data.index(b"\xff\xda")
    marks = [mark.start() for mark in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", data) if mark.start() > first]
    # Bytes left over before a marker are a complaint that tidying the header does not remove.
    masked = data[: marks[0]] + b"\1" * 20 + data[marks[0] :] if marks else data
    for cut in [*marks[1:], *range(len(data) // 2, len(data) - 12, 199)]:
        for start in (data[:cut], before_scan(data[:cut], b"\0\0"), masked[: cut + len(masked) - len(data)]):
            for end in (b"", END, bytes(9000), b"a trailer" * 900, bytes(9000) + END):
                assert_refused(start + end)


@pytest.mark.parametrize("name", JPEGS)
def test_bytes_left_in_a_scan_are_refused(name):
    assert_refused(JPEGS[name][:-2] + bytes(range(128, 152)) + END, "damaged")


@pytest.mark.parametrize(("name", "marker"), [("restarts", rb"\xff[\xd0-\xd7]"), ("progressive", rb"\xff\xc4")])
def test_padding_inside_a_jpeg_loads_and_other_bytes_do_not(name, marker):
    data = JPEGS[name]
    first = data.index(b"\xff\xda")

    def inserted(extra, count=0):
        return data[:first] + re.sub(marker, lambda found: extra + found[0], data[first:], count=count)

    for padding in (b"\x80\x91\xa2", bytes(40)):
        assert_shows(inserted(padding), by_pillow(data))
    assert_refused(inserted(bytes(range(128, 152)), 1), "damaged")


def test_a_damaged_restart_interval_is_refused_behind_padding():
    data = JPEGS["restarts"].replace(b"\xff\xd0", bytes(20) + b"\xff\xd0")
    second = data.index(b"\xff\xd1")
    third = data.index(b"\xff\xd2")
    assert_refused(data[:second] + data[third:], "restart markers")
    assert_refused(data[: third - 30] + data[third:], "damaged")


def with_a_lost_sector(**options):
    """Versions of one file with 512 bytes zeroed, which libjpeg's strict decoder takes for sound."""
    data = encode(picture(0, 320, 320), quality=95, **options).tobytes()
    for at in range(len(data) // 2, len(data) - 600, 7):
        damaged = data[:at] + bytes(512) + data[at + 512 :]
        with contextlib.suppress(ValueError):
            simplejpeg.decode_jpeg(damaged, strict=True)
            yield damaged


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}], ids=str)
def test_a_lost_sector_is_refused_though_the_rest_decodes(options):
    files = list(itertools.islice(with_a_lost_sector(**options), 8))
    assert len(files) > 5
    for file in files:
        assert_refused(file, "damaged|missing")
        with pytest.raises(UnreadableImageError):
            rows(md.create_loader(md.from_samples([file], [0]), 1, transform=md.create_transforms("", 32)))


@pytest.mark.parametrize("options", [{"optimize": True}, {"progressive": True}], ids=str)
def test_the_zeros_of_a_flat_area_are_no_damage(options):
    pixels = np.full((1024, 1024, 3), 255, np.uint8)
    pixels[:16, :16] = pixels[-16:, -16:] = PHOTO[:16, :16]
    data = encode(pixels, **options).tobytes()
    assert bytes(512) in data
    assert_shows(data, by_pillow(data))


def test_a_lossless_jpeg_never_meets_the_decoder_that_would_overrun(monkeypatch):
    monkeypatch.delattr(simplejpeg, "decode_jpeg")
    assert_shows(JPEGS["lossless"], PHOTO[:, :, 0])


def png(*chunks):
    return png_start(64, 64) + b"".join(chunks)


PIXELS, IEND = chunk(b"IDAT", zlib.compress(ROWS)), chunk(b"IEND", b"")
ODD_CHUNKS = {
    "huge text": chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2**23))),
    "huge profile": chunk(b"iCCP", b"p\0\0" + zlib.compress(bytes(2**23))),
    "bad checksum": chunk(b"tEXt", b"a\0b", b"oops"),
    "short chunks": chunk(b"pHYs", b"") + chunk(b"gAMA", b"1") + chunk(b"acTL", b""),
    "broken exif": chunk(b"eXIf", b"MM\0*\xff") + chunk(b"iTXt", b"XML:com.adobe.xmp\0\1"),
    "unknown name": chunk(b"\1\2\3\4", b"abc"),
}


@pytest.mark.parametrize("name", ODD_CHUNKS)
def test_a_png_with_odd_chunks_loads(name):
    odd, stream = ODD_CHUNKS[name], zlib.compress(ROWS)
    assert_shows(png(odd, PIXELS, IEND), PHOTO)
    assert_shows(png(PIXELS, odd, IEND), PHOTO)
    assert_shows(png(chunk(b"IDAT", stream[:99]), odd, chunk(b"IDAT", stream[99:]), IEND), PHOTO)


@pytest.mark.parametrize("name", ["IHDR", "PLTE", "tRNS", "IDAT"])
def test_a_png_chunk_that_fails_its_checksum_is_refused(name):
    data = bytearray(FILES["palette png"])
    data[data.index(name.encode()) + 7] ^= 1
    assert_refused(data, f"{name} chunk fails its checksum")


@pytest.mark.parametrize("interlaced", [0, 1])
def test_a_tidy_png_with_too_few_rows_is_refused(interlaced):
    whole = 64 * 64 * 3 + (120 if interlaced else 64)
    start = png_start(64, 64, interlaced=interlaced)
    assert_shows(start + chunk(b"IDAT", zlib.compress(bytes(whole))) + IEND, 0 * PHOTO)
    with pytest.raises(UnreadableImageError, match="missing"):
        load(start + chunk(b"IDAT", zlib.compress(b"\1" * (whole - 193))) + IEND)


def test_colours_beyond_the_palette_are_refused():
    start = png_start(2, 1, colour=3) + chunk(b"PLTE", b"abcdef")
    assert load(start + chunk(b"IDAT", zlib.compress(b"\0\0\1"))).tobytes() == b"abcdef"
    assert_refused(start + chunk(b"IDAT", zlib.compress(b"\0\0\2")), "the 2 of its palette")


@pytest.mark.parametrize("kind", [b"iTXt", b"zTXt"])
def test_png_orientation_in_text(kind):
    exif = Image.Exif()
    exif[0x0112] = 3
    texts = {
        b"iTXt": b'XML:com.adobe.xmp\0\0\0\0\0<a tiff:Orientation="3"/>',
        b"zTXt": b"Raw profile type exif\0\0" + zlib.compress(b"\nexif\n 32\n" + exif.tobytes().hex("\n", 9).encode()),
    }
    assert_shows(png(chunk(kind, texts[kind]), PIXELS), PHOTO[::-1, ::-1])


@pytest.mark.parametrize("pillow_is_lenient", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_trailing_junk_loads_and_a_cut_is_refused(name, pillow_is_lenient, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", pillow_is_lenient)
    data = FILES[name]
    assert_shows(data + b"\x89 junk \xff\xd8\xff\xda" * 50, load(data))
    for share in (0.3, 0.6, 0.95):
        assert_refused(data[: int(share * len(data))])


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_an_animation_shows_its_first_frame(kind):
    data = saved(kind, save_all=True, append_images=[Image.fromarray(picture(1, 64, 64))], lossless=True)
    assert_shows(data, by_pillow(saved(kind, lossless=True)))


def test_a_gif_whose_frame_is_short_of_its_size():
    gif = FILES["gif"]
    expected = np.pad(by_pillow(gif), ((0, 16), (0, 6), (0, 0)), constant_values=255)
    assert_shows(gif[:6] + struct.pack("<HH", 70, 80) + gif[10:], expected)
    assert_refused(gif.replace(b",\0\0\0\0@\0@\0", b",\0\0\0\0@\0P\0"))


def dib(width, height, bits, compression, palette, pixels):
    return struct.pack("<IiiHHIIiiII", 40, width, height, 1, bits, compression, 0, 0, 0, len(palette) // 4, 0) + (
        palette + pixels
    )


def test_bmp_palettes_and_runs():
    black_and_white = bytes(4) + b"\xff\xff\xff\0"
    assert_shows(dib(4, 1, 8, 0, black_and_white, b"\0\1\1\0"), np.array([[0, 255, 255, 0]]))
    assert_shows(dib(2, 2, 8, 1, black_and_white, b"\2\1\0\0\1\0\1\1\0\1"), np.array([[0, 255], [255, 255]]))
    greys = b"".join(bytes([level] * 3 + [0]) for level in range(16))
    assert_shows(dib(4, 1, 4, 0, greys, b"\x12\x3f\0\0"), np.array([[1, 2, 3, 15]]))


def test_avif_is_turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert_shows(saved("AVIF", exif=exif), np.rot90(by_pillow(FILES["avif"]), -1))


def test_the_tricky_files():
    files = {path.name: path.read_bytes() for path in shared("tricky_images").iterdir()}
    expected = by_pillow(files["expected.png"])
    assert_shows(files["big_comment.png"], expected)
    assert_shows(files["planar_16bit.tif"], expected)
    for name in ("no_end_marker.jpg", "avif_named.jpg"):
        assert np.abs(load(files[name]) - expected.astype(int)).mean() < 3
    assert_refused(files["fourth_band.tif"], "4 bands")
    assert_refused(files["half_missing.jpg"], "missing")
    assert load(files["12_bits_in_16.png"], value_range=(0, 4095)).max() > 250
    differing = load(files["float_to_1.01.tif"]) != load(files["float_to_1.tif"])
    assert differing.any(axis=2).sum() == 1  # the one value above 1


def damaged(data, edits):
    data = bytearray(data)
    for share, in_header, removed, added in edits:
        at = int(share * (min(250, len(data)) if in_header else len(data)))
        data[at : at + removed] = added
    return bytes(data)


EDIT = st.tuples(st.floats(0, 1), st.booleans(), st.sampled_from([0, 1, 2, 4, 300]), st.binary(max_size=4))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=600)
@given(st.sampled_from(list(FILES)), st.lists(EDIT, min_size=1, max_size=3), st.sampled_from([2, 8]))
def test_the_verdict_is_the_same_at_every_scale(name, edits, most):
    data = damaged(FILES[name], edits)

    def is_readable(most):
        try:
            picture = Picture(np.frombuffer(data, np.uint8))
            return picture.pixels(picture.best_shrink(most)).size > 0
        except UnreadableImageError:
            return False

    assert is_readable(most) == is_readable(1)
