"""What each command of the command line does. Each returns its report, and the lines that say it in words."""

import contextlib
import functools
import os
from argparse import Namespace
from typing import Any

import numpy as np

from ...api.config.loaders import loader_options
from ...api.config.recipe import Config
from ...api.config.splits import open_splits
from ...base import checks
from ...base.errors import ConfigError, listing
from ...base.launcher import World
from ...base.names import is_url, local_path
from ...batching.collation import INDEX, Collation
from ...batching.targets import TargetPlan, view_column
from ...columns.schema import IMAGE, LABEL
from ...discovery.calls import call_of
from ...discovery.known import DOWNLOADABLE, obtain
from ...ms.batches import batches_of
from ...sampling.info import DatasetInfo
from ...sampling.schedule import Position, Schedule
from ...sampling.selection import Selection
from ...transforms.options import TransformOptions
from ...transforms.program import compile_program
from .. import bench as bench_tool
from ..info import balance_line, describe_split
from ..preview import draw_grid, drawable_name, restorer, with_targets

Outcome = tuple[dict[str, Any], list[str]]


def download(config: Config, args: Namespace) -> Outcome:
    if config.dataset not in DOWNLOADABLE or is_url(config.data_dir):
        raise ConfigError(
            f"cannot download {config.dataset!r} there. Name one of {', '.join(DOWNLOADABLE)}, and a local root."
        )
    path = obtain(config.dataset, local_path("data_dir", config.data_dir), config.mirrors)
    return {"path": path}, [path]


def info(config: Config, args: Namespace) -> Outcome:
    report: dict[str, Any] = {
        "dataset": config.dataset,
        "batch_size": config.batch_size,
        "splits": {},
        "transforms": {},
        "paths": {},
    }
    lines = []
    for name, selection in open_splits(config).items():
        training = name == "train"
        plan = selection.plan
        dropping = training and config.drop_remainder
        too_few = dropping and plan.size < config.batch_size * plan.world.size
        if too_few:
            steps = 0
        else:
            steps = Schedule(plan, config.batch_size, training, dropping).global_steps()
        call = call_of(selection.source)
        report["splits"][name] = facts = describe_split(selection) | {"steps_per_epoch": steps, "call": call}
        lines.append(
            f"{name}: {balance_line(facts)}; {steps:,} steps an epoch at {config.batch_size} x {plan.world.size} ranks"
        )
        if call:
            lines.append(f"  {'a part of ' if len(selection) < len(selection.source) else ''}{call}")
    lines.append(f"classes: {listing(next(iter(report['splits'].values()))['class_names'], 20)}")
    for mode in ("train", "eval"):
        options = loader_options(config, mode == "train", selection.source)
        program = compile_program(options.transform, options.separate)
        targets = TargetPlan(selection.source, program, options)
        mixup = Collation.of_source(options, program, selection.source, targets).mixup
        for column, view in {view.column: view for view in program.views}.items():
            title = mode if column == IMAGE else f"{mode} {column}"
            ops = [*program.shared.ops, *view.chain.ops]
            report["transforms"][title] = [_describe_op(op) for op in [*ops, *filter(None, [mixup])]]
            lines += [f"{title} transforms:", *(f"  {text}" for text in report["transforms"][title])]
        report["paths"][mode] = program.describe_path()
        lines.append(f"{mode} runs on {report['paths'][mode]}")
    return report, lines


def _describe_op(op: Any) -> str:
    if type(op).__repr__ is object.__repr__:
        return f"mindspore {type(op).__name__}"
    return repr(op)


def chosen_split(config: Config, args: Namespace) -> tuple[str, Selection]:
    splits = open_splits(config)
    if args.split is None:
        name = next(iter(splits))
    else:
        name = checks.choice("--split", args.split, splits)
    return name, splits[name]


def preview(config: Config, args: Namespace) -> Outcome:
    count = checks.whole("--count", args.count, 1, 1024)
    if not args.out.lower().endswith(".png"):
        raise checks.refuse("--out", args.out, "a file name that ends in .png")
    name, selection = chosen_split(config, args)
    changes: dict[str, object] = {"batch_size": count, "drop_remainder": False, "pad_eval": False, "in_memory": None}
    shown = selection.replanned(world=World(), shuffle=True)
    changes |= {"with_index": True, "with_geometry": False}
    changes |= dict.fromkeys(["box_format", "mask_format", "mask_stride"])
    if any("mask_format" in kind.options for kind in selection.source.targets.schema.values()):
        changes["mask_format"] = "map"
    info = DatasetInfo(selection)
    if args.same is not None:
        index = checks.whole("--same", args.same, 0, len(selection) - 1)
        shown = shown.unweighted().narrowed(np.full(count, index), shuffle=False, repeats=1)
        changes |= {"mixup": 0, "cutmix": 0, "cutmix_minmax": None}
    options = loader_options(config, name == "train", selection.source, **changes)
    batches = batches_of(shown, options)
    program = compile_program(options.transform, options.separate)
    with contextlib.closing(batches.open(Position())) as stream:
        batch = dict(zip(batches.columns, next(stream)[0], strict=True))
    scale = TransformOptions.from_keys(config).for_dataset(config.dataset)
    label = selection.source.targets.label
    drawn = {column: kind for column, kind in selection.source.targets.schema.items() if kind.follows_pixels}
    name_of = functools.partial(drawable_name, info.class_names)
    restore = restorer(scale.mean, scale.std, scale.channel_order)
    names = TargetPlan(selection.source, program, options).names or []
    views = []
    for column in program.columns:
        targets = {name: batch[view_column(column, name)] for name in names}
        images = with_targets(batch[column], drawn, targets, restore, name_of)
        views += np.split(images, program.parts)
    indices = [index if args.same is None else args.same for index in batch[INDEX][: len(views[0])].tolist()]
    tiles = [{"index": index, "id": name} for index, name in zip(indices, info.ids[indices], strict=True)]
    labels = batch.get(LABEL, batch.get(view_column(program.columns[0], LABEL), ()))
    texts = [
        [
            f"#{tile['index']} {os.path.basename(str(tile['id']))}",
            *(label.describe(labels[row], name_of) if label else ()),
        ]
        for row, tile in enumerate(tiles)
    ]
    draw_grid(views, texts).save(path := local_path("--out", args.out))
    return {"path": path, "tiles": tiles}, [path]


def bench(config: Config, args: Namespace) -> Outcome:
    seconds = checks.number("--seconds", args.seconds, 0.1, 86_400)
    name, selection = chosen_split(config, args)
    options = loader_options(config, name == "train", selection.source)
    report = bench_tool.bench(batches_of(selection, options), selection, seconds)
    stages = report["stage_ms_per_image"]
    return report, [
        f"{report['images_per_second']:,.0f} images a second with {report['workers']} workers",
        f"{report['cpu_ms_per_image']:.3f} ms of CPU an image",
        f"{report['seconds_to_first_batch'] or 0:.2f} s to the first batch",
        f"runs on {report['path']}",
        "each stage alone, one image at a time, in wall time:",
        *(f"  {spent:8.3f} ms {spent / sum(stages.values()):4.0%}  {stage}" for stage, spent in stages.items()),
    ]
