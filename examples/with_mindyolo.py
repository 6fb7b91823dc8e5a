"""Run MindYOLO's own train.py, with its evaluation, on our loaders. Start it in a checkout of MindYOLO:

    python /path/to/with_mindyolo.py --config configs/yolov8/yolov8n.yaml --run_eval True

It takes all the flags of train.py. After each epoch the loader's state is saved, for `--loader_state` to go on from.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import mindspore as ms
import numpy as np

from mindcv_data import create_loaders, load_config


class ForTraining:
    """All the epochs as one pass, with the columns that MindYOLO's trainer takes."""

    def __init__(self, loader: Any, epochs: int, state: Path) -> None:
        self.loader = loader
        self.epochs = epochs
        self.state = state
        self.dataset_size = epochs * len(loader)

    def get_dataset_size(self) -> int:
        return self.dataset_size

    def create_dict_iterator(self, **_: Any) -> Iterator[dict[str, ms.Tensor]]:
        for _epoch in range(self.epochs):
            for images, boxes, labels, *masks in self.loader.create_tuple_iterator(num_epochs=1, output_numpy=True):
                rows = np.broadcast_to(np.arange(len(labels))[:, None], labels.shape)
                table = np.dstack([rows, labels, np.where(labels[:, :, None] < 0, -1, boxes)]).astype(np.float32)
                yield dict(
                    zip(("images", "labels", "masks"), map(ms.from_numpy, (images, table, *masks)), strict=False)
                )
            self.state.write_text(json.dumps(self.loader.state_dict()))


class ForEvaluation:
    """The columns that MindYOLO's test.py takes."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self.get_dataset_size = loader.get_dataset_size

    def create_dict_iterator(self, **_: Any) -> Iterator[dict[str, Any]]:
        for batch in self.loader.create_dict_iterator(num_epochs=1, output_numpy=True):
            rows = batch["to_source"][:, ::-1]  # y first, as MindYOLO has it
            scale = 1 / rows[:, [0, 1], [1, 0]]
            files = self.loader.info.ids[batch["index"]]
            geometry = {"hw_ori": batch["source_size"], "hw_scale": scale, "pad": -rows[:, :, 2] * scale}
            yield {"images": batch["image"], "img_files": files, **geometry}


def main() -> None:
    sys.path.insert(0, os.getcwd())
    import train
    from mindyolo.utils.config import parse_args

    parser = train.get_parser_train()
    parser.add_argument("--loader_state", type=Path, help="a loader_state.json of an earlier run")
    args = parse_args(parser)
    state, args.loader_state = args.loader_state, None
    flags = {name: args[name] for name in ("epochs", "img_size", "per_batch_size", "is_parallel", "rect", "single_cls")}

    def our_loader(*, shuffle: bool, **_: Any) -> ForTraining | ForEvaluation:
        """train.py calls this once it has set up the ranks."""
        if not shuffle:
            return ForEvaluation(create_loaders(load_config(args.config, **flags, with_index=True)).val)
        loader = create_loaders(load_config(args.config, **flags, seed=args.seed, val_split=None)).train
        if state:
            loader.load_state_dict(json.loads(state.read_text()))
        return ForTraining(loader, args.epochs, Path(args.save_dir, "loader_state.json"))

    args.data.train_transforms = []  # one loader has all the stages
    train.COCODataset = lambda **_: mock.Mock(imgIds=[])  # no ids stand for all
    train.create_loader = our_loader
    train.train(args)


if __name__ == "__main__":
    main()
