"""The commands that read every image: `stats`, `verify` and `pack`."""

import os
from argparse import Namespace

from ..config.recipe import Config
from ..config.splits import distinct, open_splits
from ..tools import pack as pack_tool
from ..tools import verify as verify_tool
from ..tools.destination import check_destination
from ..tools.stats import measure
from .commands import Outcome, chosen_split


def stats(config: Config, args: Namespace) -> Outcome:
    selection = chosen_split(config, args)[1]
    mean, std = measure(selection, args.samples, None, config.seed, config.num_parallel_workers)
    report = {"mean": mean, "std": std}
    # A config would take the figures of very dark or flat images for ones on the 0-1 scale.
    scale = 255 if min(max(mean), max(std)) < 1 else 1
    return report, [f"{key}: [{', '.join(f'{v / scale:.5g}' for v in values)}]" for key, values in report.items()]


def verify(config: Config, args: Namespace) -> Outcome:
    unopened: dict[str, str] = {}
    splits = open_splits(config, lambda name, error: unopened.update({name: str(error)}))
    report = verify_tool.verify(distinct(splits), unopened, config.num_parallel_workers)
    return report, verify_tool.report_lines(report)


def pack(config: Config, args: Namespace) -> Outcome:
    splits = distinct(open_splits(config))
    folders = {name: check_destination(os.path.join(args.out, name), args.overwrite) for name in splits}
    for name, selection in splits.items():
        options = args.short_side, args.quality, args.shard_size, args.compression, args.overwrite
        pack_tool.pack(selection, folders[name], *options, config.num_parallel_workers)
    return {"paths": folders}, [f"{folders[name]}: {len(splits[name]):,} samples" for name in splits]
