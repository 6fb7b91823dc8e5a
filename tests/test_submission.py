import csv
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support.data import PROJECT

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


@pytest.mark.slow
def test_from_a_table_to_predictions_by_file_name(tmp_path):
    rng, truth = np.random.default_rng(0), {}
    for split, count in (("train", 64), ("test", 20)):
        (tmp_path / split).mkdir()
        truth[split] = {f"{number:03}": rng.choice(list(COLOURS)) for number in range(count)}
        for name, colour in truth[split].items():
            pixels = rng.integers(-30, 30, (16, 16, 3)) + COLOURS[colour]
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / split / f"{name}.jpg")
    (tmp_path / "train.csv").write_text("id,colour\n" + "".join(f"{n},{c}\n" for n, c in truth["train"].items()))
    script = PROJECT / "examples/submission.py"
    subprocess.run([sys.executable, script, tmp_path, "--size=16", "--epochs=8"], check=True, timeout=120)
    with open("submission.csv", newline="") as file:
        assert list(csv.reader(file)) == [["filename", "label"], *([f"{n}.jpg", c] for n, c in truth["test"].items())]
