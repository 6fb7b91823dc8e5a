"""The kernel's JPEG decoder as a loader uses it. `fuzz_decoder.py` compares its pixels on many more files."""

import warnings

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageOps

import mindcv_data as md
from mindcv_data import kernel
from mindcv_data.images import jpeg
from support.data import assert_same, encode, picture, rows, shared

pytestmark = pytest.mark.skipif(bool(kernel.absence), reason="needs the compiled kernel")

NO_BOOK = bytearray(8)


@pytest.fixture
def kernel_only(monkeypatch):
    monkeypatch.delattr(jpeg, "decode")


def noisy(seed, height=240, width=200, **options):
    noise = np.random.default_rng(seed).integers(0, 60, (height, width, 3))
    return encode(np.uint8(picture(seed, height, width) * 0.75 + noise), **options)


def last_rows(file, book):
    return nine_rows(file, book, kernel.native.header(file)[0] - 9)


def nine_rows(file, book, top):
    """None if the kernel refuses the file."""
    width = kernel.native.header(file)[1]
    out = np.empty((9, width, 3), np.uint8)
    copy = "resize", ("bilinear", False, (top, 0, 9, width), (0, 1, 9), (0, 1, width))
    failed = kernel.native.run([(file, 1, 1, [(False, [copy, kernel.JOIN], out)])], b"", book)
    return None if failed else out


@pytest.mark.parametrize("shrink", [1, 2, 4])
def test_real_photos_are_simplejpegs(shrink):
    for path in sorted(shared("photos").iterdir())[shrink::4]:
        file = np.fromfile(path, np.uint8)
        size = [-(-side // shrink) for side in kernel.native.header(file)[:2]]
        out = np.empty((*size, 3), np.uint8)
        assert kernel.native.run([(file, 1, shrink, [(False, [kernel.JOIN], out)])], b"", NO_BOOK) == []
        assert np.array_equal(out, simplejpeg.decode_jpeg(file, min_height=size[0], min_width=size[1])), path


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_photo_is_cropped_in_the_kernel(orientation, kernel_only, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    (tmp_path / "photo").write_bytes(file := noisy(0, 93, 150, exif=exif).tobytes())
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "photo")))
    ops = md.create_transforms("", 40, True)
    made = [md.from_samples([image] * 6, [0] * 6) for image in (file, upright)]
    assert_same(*(rows(md.create_loader(dataset, 3, is_training=True, transform=ops)) for dataset in made))


def test_damage_anywhere_gets_a_whole_decodes_verdict_whatever_the_crop():
    files = []
    for number, path in enumerate(sorted(shared("photos").iterdir())[::10]):
        data = path.read_bytes()
        middle = len(data) // 2
        files.append(data[:middle] + bytes(4096 * (number % 2)) + data[middle + 4096 :])
    ops = md.create_transforms("", 32, True, scale=(0.02, 0.1))
    refused = 0
    for file in files:
        try:
            expected = jpeg.read(file).pixels
        except md.CorruptDataError:
            refused += 1
            for seed in range(3):
                with pytest.raises(md.CorruptDataError):
                    rows(md.create_loader(md.from_samples([file], [0], seed=seed), 1, is_training=True, transform=ops))
        else:
            assert np.array_equal(ops[0](file), np.broadcast_to(expected, (*expected.shape[:2], 3)))
    assert refused > 20


@pytest.mark.parametrize("kernel_is_on", [True, False])
def test_replacing_a_damaged_file_depends_on_no_workers_or_ranks(kernel_is_on, monkeypatch):
    if not kernel_is_on:
        monkeypatch.setattr(kernel, "absence", "a test has turned it off")
    files = [noisy(seed).tobytes() for seed in range(12)]
    files[5] = files[5][:-5000] + files[5][-1000:]
    ops = md.create_transforms("", 16, True, scale=(0.02, 0.1))

    def samples(workers, ranks):
        found = []
        for rank in range(ranks):
            dataset = md.from_samples(files, range(12), num_aug_repeats=3, num_shards=ranks, shard_id=rank)
            options = {"num_parallel_workers": workers, "on_error": "replace"}
            loader = md.create_loader(dataset, 6 // ranks, is_training=True, transform=ops, **options)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found.append(np.concatenate([batch[1] for _ in range(6) for batch in rows(loader)]))
        return np.stack(found, 1).ravel().tolist()

    assert samples(1, 1) == samples(2, 1) == samples(2, 3)
    assert 5 not in samples(1, 1)


def test_marks_are_used_for_the_file_that_they_were_made_from_only():
    file, book = noisy(0), bytearray(512)
    expected = last_rows(file, book)
    assert book.rstrip(b"\0") == kernel.native.marks(file).rstrip(b"\0")
    assert np.array_equal(last_rows(file, book), expected)
    assert np.array_equal(last_rows(noisy(1), bytearray(book)), simplejpeg.decode_jpeg(noisy(1))[-9:])
    damaged = file.copy()
    damaged[1000:5000] = 0
    assert last_rows(damaged, book) is None
    assert kernel.native.marks(damaged) == b""


def test_marks_are_not_used_for_a_file_that_differs_only_in_its_last_bytes():
    for seed in range(8):  # of several lengths, since the hash takes 64 bytes at a time
        file = noisy(seed)
        book = bytearray(512)
        last_rows(file, book)
        damaged = file.copy()
        damaged[-12:-2] = [0xFF, 0] * 5  # no Huffman code is all ones
        assert nine_rows(damaged, book, top=0) is None  # with marks, it would never reach the damage


def test_the_kernel_takes_the_zeros_of_a_flat_area():
    pixels = np.full((1024, 1024, 3), 255, np.uint8)
    pixels[-16:, -16:] = picture(0, 16, 16)
    file = encode(pixels, optimize=True)
    assert bytes(512) in file.tobytes()
    assert np.array_equal(last_rows(file, NO_BOOK), simplejpeg.decode_jpeg(file)[-9:])


def test_damaged_marks_are_not_used():
    file = noisy(0)
    marks = kernel.native.marks(file)
    for place in range(len(marks)):
        book = bytearray(512)
        kernel.native.remember(marks[:place] + bytes([marks[place] ^ 4]) + marks[place + 1 :], book)
        assert np.array_equal(last_rows(file, book), simplejpeg.decode_jpeg(file)[-9:])


def test_pack_stores_marks_that_change_no_batch(tmp_path, monkeypatch):
    files = [noisy(seed) for seed in range(20)]

    def packed(name):
        md.pack_dataset(
            md.from_samples([file.tobytes() for file in files], range(20)), tmp_path / name / "train", shard_size=50_000
        )
        return md.create_dataset(root=tmp_path / name)

    with monkeypatch.context() as patch:
        patch.setattr(kernel, "absence", "a test has turned it off")
        without = packed("without")
    marked = packed("marked")
    sizes = [len(list((tmp_path / name / "train").glob("*.mds"))) for name in ("marked", "without")]
    assert sizes[0] == sizes[1] > 3

    monkeypatch.setattr(kernel, "book", bytearray(2**20))
    assert sorted(bytes(image) for image, _ in rows(marked)) == sorted(map(bytes, files))
    assert all(kernel.native.marks(file) in kernel.book for file in files)  # by reading, with no decode
    ops = md.create_transforms("", 40, True)
    loaders = [md.create_loader(one, 5, is_training=True, transform=ops) for one in (marked, without)]
    for loader in loaders:
        loader.set_epoch(3)
    assert_same(*map(rows, loaders))


def test_the_book_has_room_for_as_many_files_as_it_says():
    file = encode(picture()).tobytes()
    # Each has another comment, and so another hash.
    files = [
        np.frombuffer(file[:2] + b"\xff\xfe\0\6" + b"%04d" % number + file[2:], np.uint8) for number in range(1000)
    ]
    marks = list(map(kernel.native.marks, files))
    book = bytearray(len(files) * kernel._BOOK_BYTES_A_FILE)
    for own in marks:
        kernel.native.remember(own, book)
    assert sum(own in book for own in marks) >= 995
