import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mindcv_data as md
from support.data import numbered, rows

PLAIN = md.create_transforms("cifar10", 8)


def mix(count, side=12, **options):
    """Image n is n everywhere, and has the label n."""
    images = np.arange(count, dtype=np.float32)[:, None, None, None] + np.zeros((3, side, side), np.float32)
    images.flags.writeable = False
    return md.Mixup(**{"label_smoothing": 0, "num_classes": count} | options)(images, np.arange(count))


@given(
    st.integers(1, 7),
    st.sampled_from(["batch", "pair", "elem"]),
    st.sampled_from([(1, 0), (0, 1), (0.2, 1)]),
    st.sampled_from([None, (0.2, 0.8)]),
)
def test_labels_say_what_the_pixels_hold(count, mode, alphas, minmax):
    images, weights = mix(count, mixup_alpha=alphas[0], cutmix_alpha=alphas[1], cutmix_minmax=minmax, mode=mode)
    assert np.allclose(weights.sum(axis=1), 1)
    assert np.allclose(images.mean(axis=(1, 2, 3)), weights @ np.arange(count), atol=1e-5)


@pytest.mark.parametrize(("mode", "draws"), [("batch", 1), ("pair", 4), ("elem", 8)])
def test_modes(mode, draws):
    assert len(set(np.diag(mix(8, mode=mode)[1]))) == draws


def test_the_draws_follow_their_laws():
    images, weights = mix(2000, 40, mixup_alpha=0.8, cutmix_alpha=1.0, prob=0.7, switch_prob=0.25, mode="elem")
    own, cut = np.diag(weights), np.ptp(images, axis=(1, 2, 3)) > 0
    assert stats.binomtest(int((own < 1).sum()), 2000, 0.7).pvalue > 1e-3
    assert stats.binomtest(int(cut.sum()), 2000, 0.7 * 0.25).pvalue > 1e-3
    assert stats.kstest(own[~cut & (own < 1)], stats.beta(0.8, 0.8).cdf).pvalue > 1e-3


def test_smoothing():
    assert np.allclose(mix(1, num_classes=4, label_smoothing=0.2)[1], [[0.85, 0.05, 0.05, 0.05]])


def test_memory_is_linear_in_the_classes():
    tracemalloc.start()
    mix(8, num_classes=21_841)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 8 * 21_841 * 4


def test_the_loader_mixes_until_the_off_epoch():
    loader = md.create_loader(numbered(9), 4, is_training=True, mixup=1.0, transform=PLAIN, mixup_off_epoch=1)
    first, second = ([labels for _, labels in rows(loader)] for _ in range(2))
    assert [(labels.shape, labels.dtype) for labels in first] == [((count, 9), np.float32) for count in (4, 4, 1)]
    assert [np.count_nonzero(labels) for labels in first + second] == [8, 8, 1, 4, 4, 1]


def test_a_chance_of_zero_is_honoured_with_a_warning():
    with pytest.warns(md.DataWarning, match="nothing will mix"):
        loader = md.create_loader(numbered(4), 4, False, True, 1.0, 0.0, 0.0, 11, PLAIN)
    labels = rows(loader)[0][1]
    assert (labels.shape, np.count_nonzero(labels)) == ((4, 11), 4)


def test_too_few_classes():
    with pytest.raises(md.ConfigError, match="at least the dataset's 9"):
        md.create_loader(numbered(9), 4, is_training=True, cutmix=1.0, num_classes=5, transform=PLAIN)
    with pytest.raises(md.ConfigError, match="num_classes=2"):
        mix(3, num_classes=2)


def test_the_class_count_survives_mindspores_operations():
    assert rows(md.create_loader(numbered(9).take(4), 4, False, True, 1.0, transform=PLAIN))[0][1].shape == (4, 9)


def test_mixing_can_be_switched_off_and_lambda_left_uncorrected():
    images, weights = mix(40, mixup_alpha=0, cutmix_alpha=1.0, mode="elem", correct_lam=False)
    assert not np.allclose(images.mean(axis=(1, 2, 3)), weights @ np.arange(40), atol=0.1)
    mixup = md.Mixup(label_smoothing=0, num_classes=40)
    mixup.mixup_enabled = False
    assert [part.tolist() for part in mixup(images, np.arange(40))] == [images.tolist(), np.eye(40).tolist()]
