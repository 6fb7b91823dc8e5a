"""Draws tasks.png for the README, with `mindcv-data preview`. Run it in this folder."""

import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from mindcv_data.tools.cli import main

SIDE = 144
TITLE_HEIGHT = 24
LOOK = ["--split=val", "--same=3", "--count=1", "crop_mode=squash"]


def previews(root: Path) -> dict[str, Image.Image]:
    (root / "captions.csv").write_text("file,caption\n" + "".join(f"star/000{n}.jpg,One star\n" for n in range(4)))
    shapes = ["shapes", str(root)]
    captions = [str(root / "shapes/val"), "train_split=none", "val_split=", f"val_label_file={root / 'captions.csv'}"]
    tasks = {
        "Classes": shapes,
        "Masks": [*shapes, "label_type=mask"],
        "Boxes": [*shapes, "label_type=boxes"],
        "Instances": [*shapes, "label_type=instances"],
        "Pairs": [*shapes, "label_type=image"],
        "Captions": [*captions, "label_type=text"],
    }
    for title, data in tasks.items():
        side = SIDE // 2 if title == "Pairs" else SIDE  # whose second image is twice as large
        assert main(["preview", *data, *LOOK, f"image_resize={side}", f"--out={root / title}.png"]) == 0
    return {title: Image.open(root / f"{title}.png").convert("RGB") for title in tasks}


def side_by_side(tiles: dict[str, Image.Image]) -> Image.Image:
    size = sum(tile.width for tile in tiles.values()), TITLE_HEIGHT + max(tile.height for tile in tiles.values())
    strip = Image.new("RGB", size, "white")
    left = 0
    for title, tile in tiles.items():
        strip.paste(tile, (left, TITLE_HEIGHT))
        ImageDraw.Draw(strip).text((left + 6, 6), title, "black", ImageFont.load_default(16))
        left += tile.width
    return strip


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        side_by_side(previews(Path(folder))).save("tasks.png")
