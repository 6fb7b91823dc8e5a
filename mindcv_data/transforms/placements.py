"""Chooses the operations that bring an image to its size, in training and in evaluation."""

from dataclasses import replace

from ..base import names
from ..base.errors import ConfigError
from ..steps.base import Size
from ..steps.collage import GREY
from .geometry import (
    PadCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    ResizeCenterCrop,
    ResizeRandomCrop,
)
from .iou_crop import RandomIouCrop
from .operation import Operation
from .options import TransformOptions
from .placing import FitInside, RandomScaleCrop, RandomZoom, YoloLetterbox
from .yolo.blending import RandomScenes
from .yolo.copy_paste import CopyPaste
from .yolo.scenes import Mosaic, RandomScaleShift
from .yolo.warping import WarpedScene

_SMALL_SIDE = 32
_GREY = (GREY,) * 3


def resizes_crops(dataset: str, size: Size) -> bool:
    """Whether training takes a random resized crop without being asked to."""
    return dataset not in names.SMALL_SETS and max(size) > _SMALL_SIDE


def evaluation_geometry(size: Size, options: TransformOptions, given: TransformOptions) -> list[Operation]:
    """`options` are settled, and `given` are as the user gave them."""
    mode = options.crop_mode
    if mode in ("center", "squash"):
        centre = _resize(size, options, options.crop_pct, mode == "squash")
        is_asked_for = given.recipe or given.crop_mode or given.crop_pct or given.tta not in (None, "flip")
        return [centre if is_asked_for else replace(centre, uncropped=_fit(size, "pad", options, given))]
    if options.crop_pct != 1:
        raise ConfigError(f"crop_mode={mode!r} keeps the whole image. Leave crop_pct out.")
    return [] if mode == "none" else [_fit(size, mode, options, given)]


def training_geometry(dataset: str, size: Size, options: TransformOptions, given: TransformOptions) -> list[Operation]:
    flips: list[Operation] = [RandomHorizontalFlip(options.hflip)] if options.hflip else []
    flips += [RandomVerticalFlip(options.vflip)] if options.vflip else []
    if given.recipe or given.train_crop_mode or given.scale or given.ratio or resizes_crops(dataset, size):
        return [_training_placement(size, options, given), *flips]
    if dataset in names.MNIST_FAMILY:
        return [_resize(size, options), *flips]
    if dataset in names.CIFAR_FAMILY:
        return [PadCrop(), *flips, _resize(size, options)]
    return [_resize(size, options), PadCrop(), *flips]


def _training_placement(size: Size, options: TransformOptions, given: TransformOptions) -> Operation:
    resampling = options.interpolation, options.antialias
    match options.placement:
        case "center" | "random" | "squash" as mode:
            centre = _resize(size, options, 1.0 if mode == "squash" else options.crop_pct, mode == "squash")
            if mode == "random" or options.interpolation == "random":
                return ResizeRandomCrop(centre, options.interpolation, anywhere=mode == "random")
            return centre
        case "pad" | "letterbox" as mode:
            return RandomZoom(_fit(size, mode, options, given), options.interpolation, options.scale)
        case "patch":
            return RandomScaleCrop(size, options.mean_colour, "bilinear", False, (1.0, 1.0))
        case "deeplab":
            return RandomScaleCrop(size, options.mean_colour, *resampling, options.scale)
        case "ssd":
            return RandomIouCrop(size, *resampling)
        case "yolo":
            return _yolo_placement(size, options)
    return RandomResizedCrop(size, options.scale, options.ratio, *resampling)


def _yolo_placement(size: Size, options: TransformOptions) -> Operation:
    """It is the simplest operation that will do."""
    resampling = options.interpolation, options.antialias
    pasting = CopyPaste(options.copy_paste, options.copy_paste_sorted) if options.copy_paste else None

    def scene(kind: type[RandomScaleShift]) -> Operation:
        if kind is not Mosaic and options.warp_mosaic_only:
            fixed = _fixed_interpolation(options)
            return YoloLetterbox(size, _GREY, fixed, options.antialias, letterbox=True, averages_areas=False)
        placing = kind(size, _GREY, *resampling, options.scale, options.shift)
        if options.degrees or options.shear or pasting:
            return WarpedScene(placing, options.degrees, options.shear, pasting)
        return placing

    if options.mosaic_prob in (0, 1) and not options.blend_prob:
        return scene(Mosaic if options.mosaic_prob else RandomScaleShift)
    chances = options.mosaic_prob, options.blend_prob
    return RandomScenes(size, scene(Mosaic), scene(RandomScaleShift), *chances, options.blend_alpha)


def _resize(size: Size, options: TransformOptions, crop_pct: float = 1.0, squash: bool = False) -> ResizeCenterCrop:
    return ResizeCenterCrop(size, crop_pct, squash, _fixed_interpolation(options), options.antialias)


def _fit(size: Size, mode: str, options: TransformOptions, given: TransformOptions) -> FitInside:
    resampling = _fixed_interpolation(options), options.antialias
    if mode == "pad":
        return FitInside(size, options.mean_colour, *resampling, letterbox=False)
    if options.recipe == "yolo":
        averages_areas = given.interpolation is None and not options.antialias
        return YoloLetterbox(size, _GREY, *resampling, letterbox=True, averages_areas=averages_areas)
    return FitInside(size, _GREY, *resampling, letterbox=True)


def _fixed_interpolation(options: TransformOptions) -> str:
    return "bilinear" if options.interpolation == "random" else options.interpolation
