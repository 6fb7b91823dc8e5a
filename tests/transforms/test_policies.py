"""Tolerances are in grey levels, against Pillow with the magnitudes that timm defines."""

import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy import stats

import mindcv_data as md
from mindcv_data.sampling.draws import Draws, derive_key
from mindcv_data.steps.colour import Hue
from mindcv_data.transforms.magnitudes import EDITS, WIDE_EDITS, Canvas
from mindcv_data.transforms.policies import TABLES
from mindcv_data.transforms.policy_strings import parse_policy
from support.data import assert_same, picture, rows

CANVAS = Canvas("bilinear", (124, 116, 104))
ENHANCERS = ("Color", "Contrast", "Brightness", "Sharpness")


def posterize(image, bits):
    return ImageOps.posterize(image, bits) if bits else image.point(lambda _: 0)


def affine(*matrix):
    return lambda image, **how: image.transform(image.size, Image.AFFINE, matrix, **how)


EXACT = {
    "AutoContrast": lambda image, t: ImageOps.autocontrast(image),
    "Equalize": lambda image, t: ImageOps.equalize(image),
    "Invert": lambda image, t: ImageOps.invert(image),
    "Posterize": lambda image, t: posterize(image, int(4 * t)),
    "PosterizeIncreasing": lambda image, t: posterize(image, 4 - int(4 * t)),
    "PosterizeOriginal": lambda image, t: posterize(image, 4 + int(4 * t)),
    "Solarize": lambda image, t: ImageOps.solarize(image, int(256 * t)),
    "SolarizeIncreasing": lambda image, t: ImageOps.solarize(image, 256 - int(256 * t)),
    "SolarizeAdd": lambda image, t: image.point(lambda level: level + int(110 * t) * (level < 128)),
}
WARPS = {
    "Rotate": lambda t: lambda image, **how: image.rotate(30 * t, **how),
    "ShearX": lambda t: affine(1, 0.3 * t, 0, 0, 1, 0),
    "ShearY": lambda t: affine(1, 0, 0, 0.3 * t, 1, 0),
    "TranslateXRel": lambda t: affine(1, 0, 0.45 * t * 96, 0, 1, 0),
    "TranslateYRel": lambda t: affine(1, 0, 0, 0, 1, 0.45 * t * 80),
}


@pytest.fixture(params=["RGB", "L"])
def image(request):
    return Image.fromarray(picture(4, 80, 96)).convert(request.param)


def difference(operation, image, t, expected, key=0, canvas=CANVAS):
    ours = operation(image.size[::-1], t, Draws(key), canvas).apply(np.atleast_3d(np.asarray(image)))
    return np.abs(ours.astype(int) - np.atleast_3d(np.asarray(expected)))


def signs():
    return {Draws(key).sign(): key for key in range(9)}.items()


@pytest.mark.parametrize("t", [0, 0.3, 0.65, 1])
class TestAgainstPillow:
    def test_tables_are_exact(self, image, t):
        for name, reference in EXACT.items():
            assert difference(EDITS[name], image, t, reference(image, t)).max() == 0, name

    def test_blends_are_within_2(self, image, t):
        for name in ENHANCERS:
            enhance = getattr(ImageEnhance, name)(image).enhance
            assert difference(EDITS[name], image, t, enhance(0.1 + 1.8 * t)).max() <= 2, name
            for sign, key in signs():
                assert difference(EDITS[f"{name}Increasing"], image, t, enhance(1 + sign * 0.9 * t), key).max() <= 2
                assert difference(WIDE_EDITS[name], image, t, enhance(1 + sign * 0.99 * t), key).max() <= 2
        assert difference(EDITS["Desaturate"], image, t, ImageEnhance.Color(image).enhance(0.5 - 0.5 * t)).max() <= 2

    def test_blur_is_within_2_away_from_the_border(self, image, t):
        expected = image.filter(ImageFilter.GaussianBlur(0.1 + 1.9 * t))
        assert difference(EDITS["GaussianBlur"], image, t, expected)[4:-4, 4:-4].max() <= 2
        expected = image.filter(ImageFilter.GaussianBlur(0.1 + Draws(0).uniform() * (2 * t - 0.1)))
        assert difference(EDITS["GaussianBlurRand"], image, t, expected)[4:-4, 4:-4].max() <= 2

    @pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
    def test_warps_are_within_1_5_on_average(self, image, t, mode):
        how = {"resample": getattr(Image, mode.upper()), "fillcolor": CANVAS.fill[: len(image.mode)]}
        canvas = CANVAS._replace(interpolation=mode)
        for sign, key in signs():
            cases = [(EDITS[name], warp(sign * t)) for name, warp in WARPS.items()] + [
                (WIDE_EDITS["Rotate"], WARPS["Rotate"](sign * t * 4.5)),
                (WIDE_EDITS["ShearX"], affine(1, sign * 0.99 * t, 0, 0, 1, 0)),
                (WIDE_EDITS["ShearY"], affine(1, 0, 0, sign * 0.99 * t, 1, 0)),
                (WIDE_EDITS["TranslateX"], affine(1, 0, sign * int(32 * t), 0, 1, 0)),
                (WIDE_EDITS["TranslateY"], affine(1, 0, 0, 0, 1, sign * int(32 * t))),
            ]
            for operation, reference in cases:
                assert difference(operation, image, t, reference(image, **how), key, canvas).mean() < 1.5

    def test_wide_tables(self, image, t):
        assert difference(WIDE_EDITS["Posterize"], image, t, posterize(image, 8 - round(6 * t))).max() == 0
        assert difference(WIDE_EDITS["Solarize"], image, t, ImageOps.solarize(image, 255 * (1 - t))).max() == 0


def test_hue_turns_red_to_green():
    assert Hue(1 / 3).apply(np.array([[[200, 0, 0]]], np.uint8)).tolist() == [[[0, 200, 0]]]


def choices(text, count=6000):
    policy = parse_policy(text, CANVAS)
    return [policy.choose(Draws(derive_key(number))) for number in range(count)]


def follows(items, weights):
    counts = collections.Counter(items)
    assert counts.keys() <= weights.keys()
    expected = np.array(list(weights.values())) / sum(weights.values()) * counts.total()
    return stats.chisquare([counts[key] for key in weights], expected).pvalue > 1e-3


def test_randaugment_choices():
    drawn = choices("rand-m7-n3-p0.4-mstd0.5-inc1")
    assert follows(map(len, drawn), {count: stats.binom.pmf(count, 3, 0.4) for count in range(4)})
    names, strengths = zip(*(step for steps in drawn for step in steps), strict=True)
    assert follows(names, dict.fromkeys(TABLES["op_sets"]["rand_increasing"], 1))
    assert stats.kstest(strengths, stats.norm(0.7, 0.05).cdf).pvalue > 1e-3
    assert (
        stats.kstest([steps[0][1] for steps in choices("rand-m8-p1-mstd101")], stats.uniform(0, 0.8).cdf).pvalue > 1e-3
    )
    assert {t for steps in choices("rand-m15-mmax12", 50) for _, t in steps} == {1.2}
    assert not any("Increasing" in name for steps in choices("randaug-inc0", 200) for name, _ in steps)


def test_weighted_choices_are_without_replacement():
    drawn = choices("randaug-w0-p1")
    assert follows((steps[0][0] for steps in drawn), TABLES["op_weights"]["tweights"])
    assert all(steps[0][0] != steps[1][0] for steps in drawn)


@pytest.mark.parametrize("name", TABLES["policies"])
def test_autoaugment_choices(name):
    weights = collections.Counter()
    for operation, prob, magnitude in (step for row in TABLES["policies"][name] for step in row if step[1]):
        weights[operation, magnitude / 10] += prob
    assert follows((step for steps in choices(name) for step in steps), weights)


def test_trivialaugment_and_augmix_choices():
    names, strengths = zip(*choices("trivialaugwide"), strict=True)
    assert len(set(names)) == 14
    assert follows(names, dict.fromkeys(WIDE_EDITS, 1))
    assert follows(strengths, {step / 30: 1 for step in range(31)})
    mixes = choices("augmix-w4-a0.5", 2000)
    assert all(len(chains) == 5 and sum(weight for weight, _ in chains) == pytest.approx(1) for chains in mixes)
    assert stats.kstest([chains[0][0] for chains in mixes], stats.beta(0.5, 0.5).cdf).pvalue > 1e-3
    assert follows((len(chains[1][1]) for chains in mixes), {1: 1, 2: 1, 3: 1})


@pytest.mark.parametrize(
    "text", ["rand-m9-t3a", "rand-t3aw", "v0", "v0r", "autoaug", "autoaugr", "3a", "augmix", "trivialaugwide"]
)
@pytest.mark.parametrize("name", ["mnist", "cifar10"])
def test_policies_run_alike_on_batches_and_on_samples(text, name):
    dataset = md.from_arrays([picture(n, 32, 32) for n in range(90)], range(90))

    def batches(policy, **options):
        ops = md.create_transforms(name, 32, True, policy, re_prob=0.5, re_value="random", vflip=0.3)
        return rows(md.create_loader(dataset, 64, is_training=True, transform=ops, **options))

    assert_same(batches(text), batches(text, in_memory=False))
    assert not np.array_equal(batches(text)[0][0], batches(None)[0][0])


def test_names_and_jitter():
    for mindcv, timm in (("randaug-m9", "rand-m9"), ("autoaug", "original"), ("autoaugr", "originalr")):
        assert repr(parse_policy(mindcv, CANVAS)) == repr(parse_policy(timm, CANVAS))
    kept = {
        text: "ColorJitter" in repr(md.create_transforms("", 64, True, text, color_jitter=0.4))
        for text in (None, "3a", "v0")
    }
    assert kept == {None: True, "3a": True, "v0": False}


@pytest.mark.parametrize(
    "text", ["randaugment", "rand-x1", "rand-m", "rand-m9-m8", "rand-p2", "rand-n1.5", "v0-m9", "rand-"]
)
def test_bad_strings(text):
    with pytest.raises(md.ConfigError, match=f"auto_augment='{text}'"):
        md.create_transforms(auto_augment=text)


@given(
    st.from_regex(r"(rand|augmix|3a|trivialaugwide)(-(m|n|p|mstd|mmax|inc|w|d|a|t3a)[0-9.]{0,2}){0,3}", fullmatch=True)
)
def test_a_string_that_parses_runs(text):
    try:
        policy = parse_policy(text, CANVAS)
    except md.ConfigError as error:
        assert "auto_augment" in str(error)
    else:
        assert policy(picture(0, 3, 5)).shape == (3, 5, 3)


def erased(**options):
    erasing = md.create_transforms("", 64, True, **{"re_prob": 1} | options)[-1]
    return np.array([erasing.run(np.full((3, 64, 64), 9, np.float32), Draws(derive_key(key))) for key in range(600)])


def test_erasing():
    shares = (erased(re_prob=0.3, re_scale=(0.1, 0.2)) == 0).mean(axis=(1, 2, 3))
    assert stats.binomtest(np.count_nonzero(shares), 600, 0.3).pvalue > 1e-3
    assert 0.09 < shares[shares > 0].min() < 0.11 < 0.19 < shares.max() < 0.21
    noise = erased(re_mode="pixel")
    assert stats.kstest(noise[noise != 9][::50], stats.norm().cdf).pvalue > 1e-3
    assert {len(np.unique(image[0])) - 1 for image in erased(re_mode="rand", re_count=3)} == {1, 2, 3}
    assert np.unique(erased(re_value=[1, 2, 3])[:, 1]).tolist() == [2, 9]


def test_timms_rarer_options():
    assert choices("augmix-m3-b1", 20) == choices("augmix-m3", 20)
    assert choices("rand-m9-mstdinf", 20) == choices("rand-m9-mstd101", 20) != choices("rand-m9", 20)
    strengths = [chains[1][1][0][1] for chains in choices("augmix-m3-mstd0.5", 1000)]
    assert stats.kstest(strengths, stats.norm(0.3, 0.05).cdf).pvalue > 1e-3
    for name in ("GaussianBlur", "GaussianBlurRand"):
        assert EDITS[name]((8, 8), 2, Draws(0), CANVAS) == EDITS[name]((8, 8), 1, Draws(0), CANVAS)
