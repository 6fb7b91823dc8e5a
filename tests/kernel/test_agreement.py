"""The kernel against the Python path, which has simplejpeg, OpenCV and NumPy in its place."""

import contextlib
import io
import warnings

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mindcv_data as md
from mindcv_data import kernel
from mindcv_data.base.errors import UnreadableImageError
from mindcv_data.batching import filling, making
from mindcv_data.images import jpeg
from mindcv_data.images.picture import Picture
from mindcv_data.sampling.draws import Draws, draws_of
from mindcv_data.steps import colour
from mindcv_data.steps.geometric import Box, Crop, Flip, Warp
from mindcv_data.transforms.chain import Chain, compile_chain
from mindcv_data.transforms.decode import Decode
from mindcv_data.transforms.geometry import RandomResizedCrop, ResizeCenterCrop
from mindcv_data.transforms.magnitudes import EDITS, WIDE_EDITS, Canvas
from mindcv_data.transforms.normalize import HWC2CHW
from mindcv_data.transforms.program import Program, View, compile_program
from support.data import assert_same, encode, picture, rows, shared

pytestmark = pytest.mark.skipif(bool(kernel.absence), reason="needs the compiled kernel")

SAMPLINGS = [getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{name}") for name in ("444", "422", "420", "440")]
DEIT = {"interpolation": "random", "auto_augment": "rand-m9-n3-mstd0.5-inc1", "re_prob": 0.6, "vflip": 0.5}


@contextlib.contextmanager
def python_only():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "absence", "a test has turned it off")
        yield


@pytest.fixture
def opened(monkeypatch):
    """The JPEG files that Python decoded."""
    files = []
    decode = jpeg.decode
    monkeypatch.setattr(jpeg, "decode", lambda data, *more: files.append(data) or decode(data, *more))
    return files


def write(root, files):
    (root / "train/a").mkdir(parents=True)
    for number, data in enumerate(files):
        (root / f"train/a/{number:03}.jpg").write_bytes(bytes(data))
    return root


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    images = [picture(number, 40 + 23 * number, 260 - 17 * number) for number in range(11)]
    return write(tmp_path_factory.mktemp("data"), [*map(encode, images), encode(images[3][:, :, 0])])


def batches(dataset, ops, size=5, **options):
    return rows(md.create_loader(dataset, size, is_training=True, transform=ops, **options))


def by_kernel(program, image, keys):
    """Each view's images for repeats of one file, or None if the kernel leaves it to Python."""
    made = {}

    def claim(view, row, shape, dtype):
        return made.setdefault(view.column, np.empty((len(keys), *shape), dtype))[row]

    def refuse(*_):
        raise UnreadableImageError("left to Python")

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(UnreadableImageError):
        patch.setattr(Picture, "pixels", refuse)
        picture = program.open(image, len(keys) > 1)
        if picture.plain_jpeg is not None:
            views = program.make([picture] * len(keys), [None] * len(keys), np.uint64(keys), claim, b"\0")
            if not any(work.error for works in views for work in works):
                return list(made.values())
    return None


@st.composite
def jpegs(draw):
    height, width = draw(st.integers(1, 200)), draw(st.integers(40, 200))
    noise = np.random.default_rng(height).integers(0, 256, (height, width, draw(st.sampled_from([3, 3, 1]))), np.uint8)
    options = {
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: draw(st.sampled_from(SAMPLINGS)),
        cv2.IMWRITE_JPEG_RST_INTERVAL: draw(st.sampled_from([0, 0, 3])),
    }
    return cv2.imencode(".jpg", noise, [part for pair in options.items() for part in pair])[1]


@given(jpegs(), st.tuples(st.integers(1, 70), st.integers(1, 70)), st.sampled_from([1, 3]), st.integers(0, 2**63))
def test_resizing_is_exact_but_for_one_level_in_opencvs_bicubic(file, size, channels, key):
    for interpolation, antialias in [(name, flag) for name in ("bilinear", "bicubic") for flag in (False, True)]:
        for op in (
            RandomResizedCrop(size, (0.08, 1), (0.75, 1.33), interpolation, antialias),
            ResizeCenterCrop(size, 0.8, False, interpolation, antialias),
            ResizeCenterCrop((size[0], size[0]), 0.9, False, interpolation, antialias),
        ):
            program = compile_program([Decode(channels), op, HWC2CHW()])
            ours = program.views[0].chain.run(file, key)
            assert antialias or by_kernel(program, file, [key])  # it leaves the smallest reduced images to Python
            with python_only():
                expected = program.views[0].chain.run(file, key)
            assert np.abs(ours.astype(int) - expected).max() <= (interpolation == "bicubic" and not antialias)


@pytest.mark.parametrize("shape", [(61, 83, 3), (40, 37, 1), (1, 2, 3)])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_steps_agree(shape, interpolation):
    image = picture(1, *shape[:2])[:, :, : shape[2]].copy()
    canvas = Canvas(interpolation, (124, 116, 104)[: shape[2]])
    edits = [*EDITS.values(), *filter(None, WIDE_EDITS.values())] * 3
    steps = [edit(shape[:2], key % 11 / 10, Draws(key), canvas) for key, edit in enumerate(edits)]
    steps += [colour.Hue(turns) for turns in (-0.5, -0.07, 0, 0.013, 0.31, 0.5)]
    steps += [colour.Blur(radius) for radius in (0, 0.6, 2, 5, 40)]
    steps += [Flip(axis, shape[axis]) for axis in (0, 1)]
    steps += [Crop(Box(top, left, 30, 50)) for top in (-40, -3, 0, 20, 99) for left in (-60, -1, 1, 50, 99)]
    for step in steps:
        expected = step.apply(image)
        difference = kernel.apply(image, [step.instruction(shape[2])], expected.shape).astype(int) - expected
        rounds_apart = isinstance(step, Warp | colour.Saturation | colour.Hue | colour.Sharpness | colour.Blur)
        assert np.abs(difference).max() <= rounds_apart, step
        assert difference.size < 99 or abs(difference.mean()) < 0.05, step


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize(("re_mode", "channels"), [("const", 3), ("pixel", 3), ("rand", 1)])
def test_batches_are_pythons(root, opened, dtype, re_mode, channels):
    options = {"re_prob": 0.7, "re_count": 2, "re_mode": re_mode, "vflip": 0.5, "in_channels": channels}
    ops = md.create_transforms("", 45, True, dtype=dtype, **options)
    dataset = md.create_dataset(root=root, num_aug_repeats=2)
    ours = batches(dataset, ops)
    assert opened == []
    with python_only():
        assert_same(ours, batches(md.create_dataset(root=root, num_aug_repeats=2), ops))
    assert opened


@pytest.mark.parametrize("options", [{}, {"interpolation": "bicubic"}, {"antialias": True}])
def test_real_photos_agree(tmp_path, opened, options):
    write(tmp_path, [path.read_bytes() for path in sorted(shared("photos").glob("*.JPEG"))[::8]])
    ops = md.create_transforms("", 96, True, dtype="uint8", **options)
    ((ours, _),) = batches(md.create_dataset(root=tmp_path), ops, 32)
    assert opened == []
    with python_only():
        ((expected, _),) = batches(md.create_dataset(root=tmp_path), ops, 32)
    assert np.abs(ours.astype(int) - expected).max() <= ("interpolation" in options)


@pytest.mark.parametrize("recipe", [DEIT, {"auto_augment": "3a", "color_jitter": 0.4}, {"auto_augment": "augmix"}])
@pytest.mark.parametrize("separate", [False, True])
def test_a_task_gives_what_its_operations_give_one_by_one(root, monkeypatch, opened, recipe, separate):
    def made(**options):
        ops = md.create_transforms("", 40, True, separate=separate, **recipe)
        return batches(md.create_dataset(root=root, num_aug_repeats=3), ops, 12, separate=separate, **options)

    ours = made(num_parallel_workers=2)
    monkeypatch.setattr(making, "_ROWS_A_KERNEL_TASK", 5)
    assert_same(made(in_memory=True), ours)
    for room in (9000, 100):  # for one file or two, and for none
        monkeypatch.setattr(filling, "_BYTES_AT_ONCE", room)
        assert_same(made(), ours)
    assert opened == []


@pytest.mark.parametrize(("name", "size"), [("cifar10", 80), ("cifar10", 32), ("", 70)])
def test_arrays_give_what_they_give_many_at_a_time(monkeypatch, name, size):
    def made(most_pixels):
        monkeypatch.setattr(making, "_MOST_ARRAY_PIXELS", most_pixels)
        dataset = md.from_arrays([picture(number, 32, 32) for number in range(9)], range(9))
        return batches(dataset, md.create_transforms(name, size, True, **DEIT))

    assert_same(made(0), made(10**4))


@pytest.mark.parametrize("separate", [False, True])
def test_a_users_function_gets_the_kernels_crop_once_a_row(root, opened, separate):
    def made(*extra):
        ops = md.create_transforms("", 40, True, separate=separate, **DEIT)
        (ops[0] if separate else ops)[2:2] = extra
        return batches(md.create_dataset(root=root), ops, separate=separate)

    seen = []
    assert_same(made(lambda image: seen.append(image.shape) or image), made())
    assert (seen, opened) == ([(40, 40, 3)] * 12, [])


def test_views_of_any_size_are_what_each_is_alone():
    file, keys = encode(picture(0, 400, 520)), [3, 2**63, 77]
    chains = [
        compile_chain(md.create_transforms("", size, True, antialias=True, scale=(0.1, 1)), size) for size in (16, 90)
    ]
    together = by_kernel(Program(Chain([]), [View(str(n), 0, chain) for n, chain in enumerate(chains)]), file, keys)
    with python_only():
        assert_same([together], [[np.stack([chain.run(file, key) for key in keys]) for chain in chains]])


def damaged_files():
    rng, exif = np.random.default_rng(0), Image.Exif()
    exif[0x0112] = 6
    image = picture(5, 120, 90)
    yield from (encode(image, exif=exif), encode(image, "PNG"), encode(Image.fromarray(image).convert("CMYK")), b"")
    for options in ({}, {"progressive": True}, {"restart_marker_rows": 1}):
        data = encode(image, **options).tobytes()
        last_scan = data.rindex(b"\xff\xda")
        yield from (data, data[:-2], data + b"more", data[:last_scan] + data[-2:], data[:-2] + data[last_scan:])
        for at in rng.integers(2, len(data), 25):
            yield from (data[:at] + data[-2:], data[:at] + data[at + 40 :])
            yield from (data[:at] + bytes(change) + data[at + 2 :] for change in ([255, 0xD3], [255, 0xC4], [7, 7]))


@pytest.mark.parametrize("keys", [[0], [11], [5], [1, 2]])
def test_it_takes_no_file_that_python_refuses(keys):
    program = compile_program([Decode(), RandomResizedCrop((20, 20), (0.05, 0.3), (1, 1)), HWC2CHW()])
    taken = 0
    for data in damaged_files():
        file = np.frombuffer(bytes(data), np.uint8)
        if ours := by_kernel(program, file, keys):
            with python_only():
                image = program.open(file, len(keys) > 1)
                assert_same([ours], [[np.stack([program.views[0].chain.run(image, key) for key in keys])]])
            taken += 1
    assert 3 <= taken < 200


@pytest.mark.parametrize("in_memory", [False, True])
def test_odd_and_bad_files_give_pythons_batches_and_warnings(tmp_path, in_memory):
    files = list(damaged_files())[:12] + [encode(picture(number)) for number in range(12)]
    write(tmp_path, files)

    def made():
        dataset = md.create_dataset(root=tmp_path)
        (tmp_path / "train/a/020.jpg").rename(tmp_path / "away")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            done = batches(dataset, md.create_transforms("", 40, True), 8, on_error="replace", in_memory=in_memory)
        (tmp_path / "away").rename(tmp_path / "train/a/020.jpg")
        return done, sorted(str(warning.message) for warning in caught if warning.category is md.DataWarning)

    ours, said = made()
    with python_only():
        expected, expected_said = made()
    assert_same(ours, expected)
    assert said == expected_said
    assert len(said) >= 3


def test_a_file_that_claims_too_much_is_not_decoded():
    data = io.BytesIO(encode(picture()).tobytes())
    data.seek(data.getvalue().index(b"\xff\xc0") + 5)
    data.write((16000).to_bytes(2, "big") * 2)
    program = compile_program(md.create_transforms())
    with pytest.raises(UnreadableImageError, match="claims 16,000 x 16,000"):
        program.open(np.frombuffer(data.getvalue(), np.uint8))


def test_a_stopped_call_starts_no_job():
    job = picture(), 1, 1, [(False, [kernel.JOIN], out := np.zeros((48, 64, 3), np.uint8))]
    assert (kernel.native.run([job, job], b"\1", kernel.book), out.any()) == ([0, 1], False)


@pytest.mark.parametrize("mode", ["batch", "pair", "elem"])
def test_mixing_agrees(mode):
    images = np.random.default_rng(0).normal(size=(7, 3, 9, 13)).astype(np.float32)
    mixup = md.Mixup(0.8, 1.0, prob=0.8, mode=mode, num_classes=7)
    for key in range(12):
        ours, expected = images.copy(), images.copy()
        weights = mixup.mix_in_place(ours, np.arange(7), Draws(key))
        with python_only():
            np.testing.assert_array_equal(weights, mixup.mix_in_place(expected, np.arange(7), Draws(key)))
        np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_draws_made_together_are_each_keys_own():
    keys = [0, 1, 2**63, 2**64 - 1]
    for key, draws in zip(keys, draws_of(np.array(keys, np.uint64)), strict=True):
        ours, alone = (
            [(one.uniform(2, 5), one.bits(), one.below(99)) for _ in range(9)] for one in (draws, Draws(key))
        )
        assert ours == alone


def test_the_description_names_the_path():
    def described(*extra, **options):
        ops = md.create_transforms(is_training=True, **options)
        return compile_program([*ops[:3], *extra, *ops[3:]]).describe_path()

    assert described(**DEIT) == f"the compiled kernel ({kernel.native.instruction_set})."
    assert described(np.flipud).endswith("with Python for flipud.")
    with python_only():
        assert described() == "Python, since a test has turned it off."


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_task_is_one_call_and_a_samples_outputs_share_a_job(root, monkeypatch, in_memory):
    calls, run = [], kernel.native.run
    monkeypatch.setattr(kernel.native, "run", lambda jobs, *more: calls.append(jobs) or run(jobs, *more))
    ops = dict.fromkeys("abc", md.create_transforms("", 40, True, **DEIT))
    dataset = md.create_dataset(root=root, num_aug_repeats=3)
    batches(dataset, ops, 12, num_parallel_workers=1, in_memory=in_memory)
    assert [[len(job[-1]) for job in jobs] for jobs in calls] == [[9] * 4]
