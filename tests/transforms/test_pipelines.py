import io
import tracemalloc

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mindspore.dataset import vision
from PIL import Image
from scipy import stats

import mindcv_data as md
from mindcv_data.sampling.draws import Draws
from mindcv_data.transforms.chain import compile_chain
from mindcv_data.transforms.decode import Decode
from mindcv_data.transforms.geometry import RandomResizedCrop, ResizeCenterCrop
from support.data import assert_same, encode, picture, rows, shared

LEVEL = 1 / min(md.IMAGENET_DEFAULT_STD)  # one grey level, normalised
PILLOW = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "lanczos": Image.LANCZOS}


def run(ops, image):
    for op in ops:
        image = op(image)
    return image


def mapped(images, ops):
    dataset = ds.GeneratorDataset([(image,) for image in images], ["image"], shuffle=False)
    return np.array([row[0] for row in rows(dataset.map(ops, "image", num_parallel_workers=1))])


@pytest.mark.slow
@pytest.mark.parametrize(("size", "crop_pct"), [(224, 0.875), (224, 1.15), (299, 0.9), ((96, 160), 0.875)])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_evaluation_agrees_with_mindspore(size, crop_pct, interpolation):
    files = [np.fromfile(path, np.uint8) for path in sorted(shared("photos").glob("*.JPEG"))[:20]]
    scaled = int(size / crop_pct) if isinstance(size, int) else [int(side / crop_pct) for side in size]
    native = [
        vision.Decode(),
        vision.Resize(scaled, getattr(vision.Inter, interpolation.upper())),
        vision.CenterCrop(size),
        vision.Normalize(md.IMAGENET_DEFAULT_MEAN, md.IMAGENET_DEFAULT_STD),
        vision.HWC2CHW(),
    ]
    for backend in ("fused", "native"):
        ours = md.create_transforms("imagenet", size, crop_pct=crop_pct, interpolation=interpolation, backend=backend)
        assert np.abs(mapped(files, ours) - mapped(files, native)).max() <= 1.01 * LEVEL


@given(
    st.integers(1, 150), st.integers(1, 150), st.integers(1, 70), st.integers(1, 70), st.sampled_from(sorted(PILLOW))
)
def test_antialiasing_agrees_with_pillow(height, width, rows, columns, interpolation):
    image = picture(2, height, width)
    ours = ResizeCenterCrop((rows, columns), 1, True, interpolation, True)(image)
    difference = np.abs(ours.astype(int) - Image.fromarray(image).resize((columns, rows), PILLOW[interpolation]))
    assert difference.max() <= 3  # each pass rounds to bytes, and a kernel with negative lobes enlarges that


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_photo_is_shrunk_while_decoding_and_looks_the_same(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(picture(3, 1496, 2000), quality=92, exif=exif)
    whole = np.rot90(np.asarray(Image.open(io.BytesIO(data))), -(orientation == 6))
    for op in (
        ResizeCenterCrop((64, 64), 0.875, antialias=True),
        RandomResizedCrop((64, 64), (0.3, 1), (1, 1), antialias=True),
    ):
        chain = compile_chain([Decode(), op])
        difference = np.abs(chain.run(data, 1).astype(int) - chain.run(whole, 1))
        assert 0 < difference.mean() < 0.6


def test_a_thin_strip_needs_little_memory():
    tracemalloc.start()
    try:
        shape = run(md.create_transforms(), np.zeros((1, 2000, 3), np.uint8)).shape
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert shape == (3, 224, 224)
    assert peak < 20e6  # enlarging all of it would take 390 MB


@pytest.mark.parametrize("name", ["imagenet", "cifar10", "mnist"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("training", [False, True])
def test_encoded_and_decoded_input_agree(name, channels, training):
    for image in (picture(0, 32, 32), picture(0, 32, 32)[:, :, 0]):
        options = {"in_channels": channels, "color_jitter": 0.3, "re_prob": 0.5, "vflip": 0.5}
        chain = compile_chain(md.create_transforms(name, 40, training, **options))
        results = [chain.run(x, 1) for x in (image, encode(image, "PNG"))]
        assert_same([results[:1]], [results[1:]])
        assert (results[0].shape, results[0].dtype) == ((channels, 40, 40), np.float32)
        assert mapped([image], md.create_transforms(name, 40, training, backend="native", **options)).shape == (
            1,
            channels,
            40,
            40,
        )


@pytest.mark.parametrize(("name", "mean", "std"), [("mnist", 0.1307, 0.3081), ("cifar100", 0.4914, 0.2023)])
def test_small_sets_are_evaluated_whole(name, mean, std):
    image = picture(0, 32, 32)[:, :, :1]
    assert np.allclose(run(md.create_transforms(name, 32), image)[0], (image[:, :, 0] / 255 - mean) / std, atol=1e-5)


def test_digits_are_not_augmented_unless_asked():
    image = picture(0, 28, 28)[:, :, :1]
    plain = run(md.create_transforms("mnist", 28), image)
    assert (mapped([image] * 9, md.create_transforms("mnist", 28, True)) == plain).all()
    assert np.array_equal(run(md.create_transforms("mnist", 28, True, hflip=1), image), plain[:, :, ::-1])


@pytest.mark.parametrize("backend", ["fused", "native"])
@pytest.mark.parametrize("in_loader", [False, True])
def test_crop_and_flips_are_independent(backend, in_loader):
    image = np.stack([*np.mgrid[100:132, 100:132], np.zeros((32, 32))], axis=2).astype(np.uint8)
    for name, options in (("cifar10", {}), ("", {"scale": (0.25, 0.25), "ratio": (1, 1)})):
        ops = md.create_transforms(name, 32, True, vflip=0.5, mean=0, std=1, backend=backend, **options)
        if in_loader:
            out = rows(md.create_loader(md.from_arrays([image] * 1200, [0] * 1200), 1200, transform=ops))[0][0]
        else:
            out = mapped([image] * 1200, ops)
        centre = out[:, :, 15:17, 15:17].mean(axis=(2, 3))
        events = [
            out[:, 0, 8, 16] > out[:, 0, 24, 16],
            out[:, 1, 16, 8] > out[:, 1, 16, 24],
            centre[:, 0] > 115.7,
            centre[:, 1] > 115.7,
        ]
        table = np.histogramdd(np.array(events, float).T, 2)[0]
        assert stats.chi2_contingency(table).pvalue > 1e-6  # the native draws are unseeded


def test_crop_boxes_follow_their_law():
    crop = RandomResizedCrop((8, 8), (0.1, 0.5), (0.75, 4 / 3))
    top, _, height, width = np.array([crop.box(1000, 1000, Draws(key)) for key in range(3000)]).T
    laws = [
        (height * width / 1e6, 0.1, 0.5),
        (np.log(width / height), np.log(0.75), np.log(4 / 3)),
        (top / (1001 - height), 0, 1),
    ]
    for values, low, high in laws:
        assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > 1e-3


def test_both_scales_of_mean_and_std():
    assert_same(
        [[run(md.create_transforms(mean=0.5, std=0.5), picture())]],
        [[run(md.create_transforms(mean=127.5, std=[127.5] * 3), picture())]],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hflipp": 1}, "Did you mean 'hflip'"),
        ({"interpolation": "bicubik"}, "Did you mean 'bicubic'"),
        ({"mean": [0.5] * 3}, "different scales"),
        ({"mean": 120, "std": 0.2}, "different scales"),
        ({"scale": (1, 0.1)}, "smaller number first"),
        ({"image_resize": 0}, "image_resize=0"),
        ({"hflip": float("nan")}, "hflip=nan"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(md.ConfigError, match=message):
        md.create_transforms(**options)


def test_narrow_types_hold_the_same_images():
    def batch(dtype):
        ops = md.create_transforms("cifar10", 32, True, re_prob=1, dtype=dtype)
        dataset = md.from_arrays([picture(n, 32, 32) for n in range(6)], range(6))
        return rows(md.create_loader(dataset, 6, is_training=True, transform=ops, mixup=1.0))[0][0]

    exact, half, raw = map(batch, ("float32", "float16", "uint8"))
    assert (half.dtype, raw.dtype) == (np.float16, np.uint8)
    assert np.abs(half - exact).max() < 3e-3
    assert np.abs(md.DeviceNormalize("cifar10")(ms.Tensor(raw)).asnumpy() - exact).max() < 1.01 / 50.8


@pytest.mark.parametrize(("crop_pct", "side"), [(None, 40), (0.8, 50)])
def test_squash_crops_only_where_crop_pct_is_given(crop_pct, side):
    ops = md.create_transforms(image_resize=40, crop_mode="squash", crop_pct=crop_pct, antialias=True)[:2]
    margin = (side - 40) // 2
    expected = np.asarray(Image.fromarray(picture()).resize((side, side), Image.BILINEAR), int)
    assert np.abs(run(ops, picture()) - expected[margin : margin + 40, margin : margin + 40]).max() <= 1


@pytest.mark.parametrize(("upright", "shape"), [(True, (64, 48, 3)), (False, (48, 64, 3))])
def test_exif_transpose(upright, shape):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert md.create_transforms(exif_transpose=upright)[0](encode(picture(), exif=exif)).shape == shape


def test_a_colour_mean_becomes_the_grey_of_that_colour():
    colour = np.full((8, 8, 3), (200, 30, 90), np.uint8)
    assert np.abs(run(md.create_transforms("", 8, in_channels=1, mean=(200, 30, 90), std=1), colour)).max() < 0.5


def test_a_warp_uncovers_the_mean_colour():
    ops = md.create_transforms("", 40, True, "rand-m10-p1-n20", mean=(10, 200, 90), std=1)
    (warp,) = {step.fill for step in ops[3].steps((40, 40), Draws(0)) if hasattr(step, "fill")}
    assert warp == (10, 200, 90)
