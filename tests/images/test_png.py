"""PNG files by the kernel's way: the same pixels and the same refusals as by Pillow's."""

import io
import itertools
import math
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from mindcv_data import kernel
from mindcv_data.base.errors import UnreadableImageError
from mindcv_data.images.picture import Picture
from mindcv_data.images.stored_values import read_stored_values
from support.data import encode, picture, shared
from support.images import assert_refused, assert_shows, chunk, load, png_start

pytestmark = pytest.mark.skipif(bool(kernel.absence), reason="needs the compiled kernel")

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
BANDS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
DEPTHS = {GREY: (1, 2, 4, 8, 16), RGB: (8, 16), PALETTE: (1, 2, 4, 8), GREY_ALPHA: (8, 16), RGBA: (8, 16)}
FORMS = [(colour, bits) for colour in DEPTHS for bits in DEPTHS[colour]]
NONE, SUB, UP, AVERAGE, PAETH = range(5)
PHOTO = picture()


def filtered(rows, step, filters):
    """Rows of bytes as a PNG stores them, by the formulas of its specification."""
    padded = np.pad(rows.astype(int), ((1, 0), (step, 0)))
    neighbours = np.stack([padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]])
    left, above, corner = neighbours
    nearest = np.abs(left + above - corner - neighbours).argmin(axis=0).choose(neighbours)
    predictions = np.stack([0 * left, left, above, (left + above) // 2, nearest])
    differences = rows - predictions[filters, np.arange(len(rows))]
    return np.column_stack([filters, differences]).astype(np.uint8).tobytes()


def png_file(start, stream, cuts=()):
    pieces = [stream[first:last] for first, last in itertools.pairwise([0, *sorted(cuts), None])]
    return start + b"".join(chunk(b"IDAT", piece) for piece in pieces) + chunk(b"IEND", b"")


@st.composite
def sound_parts(draw):
    """The start of a file, and its filtered rows."""
    colour, bits = draw(st.sampled_from(FORMS))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    height = draw(st.integers(1, 12))
    width = draw(st.integers(1, 90))
    pixel_bits = bits * BANDS[colour]
    shape = height, math.ceil(width * pixel_bits / 8)
    lowest, highest = draw(st.sampled_from([(0, 255), (0, 6), (250, 255)]))  # close values make ties
    rows = rng.integers(lowest, highest + 1, shape)
    if draw(st.booleans()):  # flat areas, as in a mask
        rows = rows[:, np.cumsum(rng.random(shape[1]) < 0.03) % shape[1]]
    if (colour, bits) == (RGBA, 8) and draw(st.booleans()):
        rows[:, 3::4] = 255
    start = png_start(width, height, bits, colour)
    if colour == PALETTE:
        start += chunk(b"PLTE", rng.bytes(3 * 2**bits))
    if colour in (GREY, RGB, PALETTE) and draw(st.booleans()):
        start += chunk(b"tRNS", bytes([0, rows[0, 0], 0, rows[0, 1 % shape[1]], 0, rows[0, 2 % shape[1]]])[: 2**bits])
    return start, filtered(rows, math.ceil(pixel_bits / 8), rng.integers(0, 5, height))


def outcomes(data):
    """What a file gives as a photo and as a mask."""
    file = np.frombuffer(data, np.uint8)
    found = []
    for read in (lambda: [Picture(file).pixels()], lambda: read_stored_values(file)):
        try:
            found.append([(part.dtype, part.tolist()) if isinstance(part, np.ndarray) else part for part in read()])
        except UnreadableImageError as error:
            found.append(str(error))
    return found


def assert_same_without_the_kernel(data):
    ours = outcomes(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "absence", "a test has turned it off")
        assert ours == outcomes(data)


def assert_stores_what_pillow_reads(data):
    image = Image.open(io.BytesIO(data))
    expected = np.asarray(image)
    if image.mode == "1":
        expected = expected.astype(np.uint8)
    found = read_stored_values(np.frombuffer(data, np.uint8))
    np.testing.assert_array_equal(found.values, expected, strict=True)
    if image.mode == "P":
        assert found.palette.ravel().tolist() == image.getpalette()


@pytest.fixture
def pillow_cannot_decode(monkeypatch):
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load_read", lambda *_: pytest.fail("Pillow decodes it"))


def test_pngsuite_gives_what_pillow_gives():
    paths = sorted(shared("odd_images/pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        assert_same_without_the_kernel(path.read_bytes())
        assert_stores_what_pillow_reads(path.read_bytes())


@settings(max_examples=300)
@given(sound_parts(), st.lists(st.integers(0, 200), max_size=4), st.sampled_from([0, 1, 9]))
def test_any_form_filters_and_chunks_give_what_pillow_gives(parts, cuts, level):
    start, rows = parts
    data = png_file(start, zlib.compress(rows, level), cuts)
    assert_stores_what_pillow_reads(data)
    assert_same_without_the_kernel(data)


@pytest.mark.usefixtures("pillow_cannot_decode")
def test_paeth_breaks_every_tie_as_specified():
    levels = [*range(8), 84, 85, 86, 127, 128, 169, 170, 171, 253, 254, 255]
    corner, above, left = np.array(list(itertools.product(levels, repeat=3))).T
    rows = np.stack([np.column_stack([corner, above]).ravel(), np.repeat(left, 2)])
    stream = zlib.compress(filtered(rows, 1, [NONE, PAETH]))
    assert_shows(png_file(png_start(rows.shape[1], 2, colour=GREY), stream), rows)


@pytest.mark.usefixtures("pillow_cannot_decode")
@pytest.mark.parametrize("kind", [SUB, AVERAGE, PAETH])
def test_a_flat_area_ends_at_any_column(kind):
    """Each edge is two rows high, so that the second row stores only zeros where its filter looks above."""
    edges = np.repeat(np.arange(40), 2)
    rows = np.where(np.arange(40) < edges[:, None], 7, 200)
    stream = zlib.compress(filtered(rows, 1, [kind] * len(rows)))
    assert_shows(png_file(png_start(40, 80, colour=GREY), stream), rows)


@pytest.mark.usefixtures("pillow_cannot_decode")
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_ordinary_photos_take_the_fast_way(mode):
    image = Image.fromarray(PHOTO).convert(mode)
    assert_shows(encode(image, "PNG"), np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_opaque_photos_are_not_copied_through_pillow(mode, monkeypatch):
    image = Image.fromarray(PHOTO).convert(mode)
    data = encode(image, "PNG")
    expected = np.asarray(image.convert("RGB"))
    monkeypatch.delattr(Image, "frombytes")
    assert_shows(data, expected)


@pytest.mark.usefixtures("pillow_cannot_decode")
@pytest.mark.parametrize("classes", [2, 4, 16, 21, 1000])
def test_ordinary_masks_take_the_fast_way(classes):
    labels = np.random.default_rng(0).integers(0, classes, (9, 13), np.uint8 if classes < 256 else np.uint16)
    files = [cv2.imencode(".png", labels)[1].ravel()]
    if classes < 256:
        image = Image.fromarray(labels)
        image.putpalette(range(3 * classes))  # by which Pillow chooses 1, 2, 4 or 8 bits
        files.append(encode(image, "PNG"))
    for file in files:
        np.testing.assert_array_equal(read_stored_values(file).values, labels, strict=True)


@pytest.mark.usefixtures("pillow_cannot_decode")
def test_an_animation_gives_its_first_frame_upright():
    exif = Image.Exif()
    exif[0x0112] = 3
    data = encode(PHOTO, "PNG", save_all=True, append_images=[Image.fromarray(picture(1))], exif=exif)
    assert_shows(data, PHOTO[::-1, ::-1])
    assert read_stored_values(data).orientation == 3


def test_one_pixel_that_is_not_quite_opaque_shows_some_white():
    pixels = np.zeros((5, 7, 4), np.uint8)
    pixels[:, :, 3] = 255
    pixels[-1, -1] = 0, 255, 255, 254
    assert load(encode(pixels, "PNG"))[-1, -2:].tolist() == [[0, 0, 0], [1, 255, 255]]


def test_an_interlaced_file_of_the_same_length_is_not_read_in_order():
    stream = zlib.compress(bytes([0, 10, 0, 30, 0, 20, 0, 40]))
    assert load(png_file(png_start(1, 4, colour=GREY, interlaced=1), stream))[:, 0, 0].tolist() == [10, 20, 30, 40]


START = png_start(64, 48)
ROWS = filtered(PHOTO.reshape(48, -1), 3, [PAETH] * 48)
LAST_ROW = len(ROWS) - (1 + 64 * 3)
STREAM = zlib.compress(ROWS)
HARMLESS = {
    "a row too many": zlib.compress(ROWS + ROWS[LAST_ROW:]),
    "bytes after the stream": STREAM + b"junk",
}
DAMAGED = {
    "empty": b"",
    "cut": STREAM[:-200],
    "a byte too few": zlib.compress(ROWS[:-1]),
    "a row too few": zlib.compress(ROWS[:LAST_ROW]),
    "an unknown filter": zlib.compress(ROWS[:LAST_ROW] + b"\5" + ROWS[LAST_ROW + 1 :]),
    "a wrong Adler-32": STREAM[:-4] + b"oops",
    "no zlib header": STREAM[2:],
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_stream_with_a_harmless_fault_loads(name):
    assert_shows(png_file(START, HARMLESS[name]), PHOTO)


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_stream_in_sound_chunks_is_refused(name, monkeypatch):
    monkeypatch.setattr(np, "empty", np.zeros)  # memory that nothing has filled would then pass for rows
    data = png_file(START, DAMAGED[name])
    assert_refused(data)
    assert_same_without_the_kernel(data)


def test_a_palette_of_too_many_colours_is_refused():
    data = png_file(png_start(2, 1, colour=PALETTE) + chunk(b"PLTE", bytes(3 * 257)), zlib.compress(bytes(3)))
    with pytest.raises(UnreadableImageError, match="palette"):
        read_stored_values(np.frombuffer(data, np.uint8))


def test_a_misplaced_or_second_header_is_left_to_pillow():
    signature, header = START[:8], START[8:]
    like_a_header = chunk(b"eXIf", png_start(64, 48, colour=5)[16:-4])
    assert_shows(png_file(signature + like_a_header + header, STREAM), PHOTO)
    assert_shows(png_file(png_start(192, 48, colour=GREY) + header, STREAM), PHOTO)


@settings(max_examples=200)
@given(sound_parts(), st.sampled_from(["rows", "stream"]), st.integers(0, 2**16), st.binary(max_size=2))
def test_changed_bytes_get_the_same_verdict_as_without_the_kernel(parts, where, place, new):
    def changed(data):
        at = place % len(data)
        return data[:at] + new + data[at + 1 :]

    start, rows = parts
    stream = zlib.compress(changed(rows)) if where == "rows" else changed(zlib.compress(rows))
    assert_same_without_the_kernel(png_file(start, stream))


def test_running_out_of_memory_while_inflating_is_not_the_files_fault(monkeypatch):
    def fail(*given, **options):
        raise MemoryError

    monkeypatch.setattr(imagecodecs, "deflate_decode", fail)
    with pytest.raises(MemoryError, match="more memory"):
        load(png_file(START, STREAM))
