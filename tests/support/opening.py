"""Short ways to open a split in its stored order, and to ask about it."""

import mindcv_data as md
from support.data import encode, picture

PNG = [encode(picture(number, 8, 8), "PNG").tobytes() for number in range(6)]


def in_order(root, split="", **options):
    return md.create_dataset("", root, split, False, **options)


def by_folder(dataset):
    return {name.split("/")[0]: label for name, label in zip(dataset.info.ids, dataset.info.labels, strict=True)}


def labels_in(root, split="", **options):
    return in_order(root, split, **options).info.labels.tolist()


def state_of(dataset):
    return md.create_loader(dataset, 1, transform=[]).state_dict()


def load_state(state, dataset):
    md.create_loader(dataset, 1, transform=[]).load_state_dict(state)


def with_table(root, text, split="train", name="labels.csv", **options):
    (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return in_order(root, split, labels=name, **options)
