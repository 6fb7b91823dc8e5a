"""A Pillow image of any mode as the grey or RGB bytes that a viewer shows."""

import cv2
import numpy as np
from PIL import Image, ImageCms

_WHITE = 255


def visible_pixels(image: Image.Image) -> np.ndarray:
    """Height x width x 1 or 3, uint8. Transparent parts show white, and deep samples are scaled, not clipped."""
    if image.mode == "F" or image.mode.startswith("I"):
        return _scale_deep(image)[:, :, None]
    if image.mode == "LAB":
        profiles = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
        return np.asarray(ImageCms.applyTransform(image, ImageCms.buildTransform(*profiles, "LAB", "RGB")))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, (_WHITE,) * 4), image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert(mode)))


def _scale_deep(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    if image.mode == "F":
        top = 1.0 if values.max() <= 1 else 255.0
    else:
        twelve_bits = getattr(image, "tag_v2", {}).get(258) == (12,)  # TIFF's BitsPerSample
        top = 4095.0 if twelve_bits else 65535.0
    if not 0 <= values.min() <= values.max() <= top:
        raise ValueError(f"its values run from {values.min()} to {values.max()}, which has no agreed brightness")
    scaled = np.rint(values * np.float32(255 / top)).astype(np.uint8)
    if isinstance(image.info.get("transparency"), int):
        scaled[values == image.info["transparency"]] = _WHITE
    return scaled


def with_channels(image: np.ndarray) -> np.ndarray:
    """OpenCV drops a single channel's axis."""
    return image if image.ndim == 3 else image[:, :, None]


def to_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[2] == channels:
        return pixels
    return with_channels(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if channels == 3 else cv2.COLOR_RGB2GRAY))
