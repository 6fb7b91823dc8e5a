"""The commands that read every image: `stats`, `verify` and `pack`."""

import hashlib
import os
from argparse import Namespace
from collections.abc import Mapping

from ...api.config.recipe import Config
from ...api.config.splits import distinct, open_splits
from ...base.checks import show_bytes
from ...base.errors import ConfigError
from ...base.split_names import split_kind
from ...files.local import LocalFiles
from ...formats.shards.manifest import read_manifest
from ...sampling.selection import Selection
from ...transforms.decode import Decode
from .. import verify as verify_tool
from ..destination import Destination
from ..pack import PackOptions, write_splits
from ..stats import measure
from .commands import Outcome, chosen_split


def stats(config: Config, args: Namespace) -> Outcome:
    selection = chosen_split(config, args)[1]
    mean, std = measure(selection, args.samples, None, config.seed, config.num_parallel_workers, config.value_range)
    report = {"mean": mean, "std": std}
    # A config would take the figures of very dark or flat images for ones on the 0-1 scale.
    scale = 255 if min(max(mean), max(std)) < 1 else 1
    return report, [f"{key}: [{', '.join(f'{v / scale:.5g}' for v in values)}]" for key, values in report.items()]


def verify(config: Config, args: Namespace) -> Outcome:
    unopened: dict[str, str] = {}
    splits = open_splits(config, lambda name, error: unopened.update({name: str(error)}))
    decode = Decode(value_range=config.value_range)
    report = verify_tool.verify(distinct(splits), unopened, config.num_parallel_workers, decode)
    return report, verify_tool.report_lines(report)


def pack(config: Config, args: Namespace) -> Outcome:
    options = PackOptions.among(vars(args) | {key: config[key] for key in ("value_range", "exif_transpose")})
    destination = Destination(args.out, is_split=False)
    request = hashlib.sha256(ascii([config, options]).encode()).hexdigest()
    # Before the input is opened, which may be this folder: a split that was carved already must not be carved again.
    if destination.recover() == request:
        report, lines = _written(destination, destination.packed_splits())
        return report | {"removed": []}, ["Finished the pack that was interrupted.", *lines]
    splits = distinct(open_splits(config))
    stale = []
    if args.overwrite:
        stale = [name for name in destination.packed_splits() if name not in splits]
    if args.overwrite:
        _refuse_losses(destination, splits)
    with destination.replacing(splits, stale, args.overwrite, request) as staged:
        write_splits(splits, staged, options, config.num_parallel_workers)
    report, lines = _written(destination, list(splits))
    removed = [destination.folder(name) for name in stale]
    return report | {"removed": removed}, [*(f"{path}: removed with the old shards" for path in removed), *lines]


def _refuse_losses(destination: Destination, splits: Mapping[str, Selection]) -> None:
    """Shards that are repacked where they lie may be the only copy, so all of them must be read."""
    locations = [store.listing.files for selection in splits.values() for store in selection.source.storage.stores]
    read = {os.path.realpath(location.show().removeprefix("file://")) for location in locations}
    packed = {os.path.realpath(destination.folder(name)): name for name in destination.packed_splits()}
    for path, name in packed.items():
        if path not in read and (read & packed.keys() or (split_kind(name) == "train" and "train" not in splits)):
            raise ConfigError(
                f"the samples in {destination.folder(name)} would be lost, as this run does not read them. Leave out "
                f"{split_kind(name)}_split or any fraction that takes their place, pack to another folder, or remove "
                "that one first."
            )


def _written(destination: Destination, names: list[str]) -> Outcome:
    paths = {name: destination.folder(name) for name in names}
    splits = {}
    lines = []
    for name, path in paths.items():
        manifest = read_manifest(LocalFiles(path))
        shards = manifest.blocks if manifest else ()
        count = sum(shard.samples for shard in shards)
        size = sum(os.path.getsize(os.path.join(path, shard.stored_name)) for shard in shards)
        splits[name] = {"num_samples": count, "num_shards": len(shards), "bytes": size}
        lines.append(f"{path}: {count:,} samples in {len(shards):,} shard{'s' * (len(shards) > 1)}, {show_bytes(size)}")
    return {"paths": paths, "splits": splits}, lines
