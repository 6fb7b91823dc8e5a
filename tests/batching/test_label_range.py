"""No label reaches a network that the user has said is too small for it."""

import numpy as np
import pytest

import mindcv_data as md
from support.data import column, rows

IMAGES = [np.zeros((8, 8, 3), np.uint8)] * 4
LABELS = [0, 2, 5, 1]
OPS = md.create_transforms("", 8)


class Lazy:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return IMAGES[index], LABELS[index]


DATASETS = {
    "classes": lambda: md.from_samples(IMAGES, LABELS),
    "classes that are read late": lambda: md.from_samples(Lazy()),
    "several classes": lambda: md.from_samples(IMAGES, [[0, label] for label in LABELS], label_type="multilabel"),
    "masks": lambda: md.from_samples(IMAGES, [np.tile([255, label], (8, 4)) for label in LABELS], label_type="mask"),
    "boxes": lambda: md.from_samples(
        IMAGES, [{"boxes": [[0, 0, 4, 4]], "label": [n]} for n in LABELS], label_type="boxes"
    ),
}


@pytest.mark.parametrize("kind", DATASETS)
def test_a_label_beyond_num_classes_stops_and_is_named(kind):
    with pytest.raises(md.ConfigError, match="num_classes=3 is too small: item 2 has the label 5"):
        rows(md.create_loader(DATASETS[kind](), 4, num_classes=3, transform=OPS))
    assert rows(md.create_loader(DATASETS[kind](), 4, num_classes=6, transform=OPS))
    assert rows(md.create_loader(md.subset_dataset(DATASETS[kind](), [0, 1, 3]), 4, num_classes=3, transform=OPS))


@pytest.mark.parametrize("kind", ["classes", "boxes"])
def test_labels_at_hand_stop_before_the_first_batch(kind):
    with pytest.raises(md.ConfigError, match="num_classes=5"):
        md.create_loader(DATASETS[kind](), 1, num_classes=5, transform=OPS)


@pytest.mark.parametrize("derive", [lambda dataset: dataset, lambda dataset: dataset.take(4)])
def test_the_labels_count_as_target_transform_leaves_them(derive):
    def labels(num_classes, function):
        dataset = derive(DATASETS["classes"]())
        return sorted(column(md.create_loader(dataset, 4, num_classes=num_classes, target_transform=function)))

    assert labels(3, lambda label: label % 3) == [0, 1, 2, 2]
    assert labels(1, lambda label: label % 2) == [0, 0, 1, 1]  # one output tells two classes apart
    with pytest.raises(md.ConfigError, match="has the label 6"):
        labels(6, lambda label: label + 1)
