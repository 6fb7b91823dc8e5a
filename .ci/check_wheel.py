"""Installs a wheel outside the checkout, with no compiler, and loads an epoch of `shapes` on its kernel.

Usage: python .ci/check_wheel.py dist/*.whl

The dependencies come from the Python that runs this.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
JOB = """
import os
import warnings
from pathlib import Path

from mindcv_data import DataWarning, create_dataset, create_loader, create_transforms, kernel

assert not kernel.absence, kernel.absence
assert Path(kernel.native.__file__).is_relative_to(Path.cwd()), kernel.native.__file__
run, done = kernel.native.run, []


def counted(jobs, *rest):
    failed = run(jobs, *rest)
    done.append(len(jobs) - len(failed))
    return failed


kernel.native.run = counted
warnings.simplefilter("error", DataWarning)  # as when worker processes do not start
dataset = create_dataset("shapes", "data", "train")
transform = create_transforms("shapes", 224, is_training=True)
loader = create_loader(dataset, 64, is_training=True, transform=transform)
assert sum(len(images) for images, _ in loader) == dataset.info.num_samples
os.environ["MINDCV_DATA_WORKERS"] = "threads"  # so that the calls are counted here
rows = sum(len(images) for images, _ in loader)
assert sum(done) >= rows == dataset.info.num_samples, f"the kernel made {sum(done)} of {rows} images"
print(f"The kernel ({kernel.native.instruction_set}) made all {rows} images.")
"""


def missing_from(wheel):
    """The package's files that the wheel lacks, such as data that pyproject.toml does not list."""
    paths = [path for path in (PROJECT / "mindcv_data").rglob("*.*") if path.suffix not in (".c", ".h", ".pyc", ".so")]
    with zipfile.ZipFile(wheel) as archive:
        return sorted({path.relative_to(PROJECT).as_posix() for path in paths} - set(archive.namelist()))


def main(wheel):
    assert "manylinux" in wheel.name, wheel.name
    assert not (missing := missing_from(wheel)), f"{wheel.name} lacks {missing}"
    with tempfile.TemporaryDirectory() as folder:
        elsewhere = {"cwd": folder, "env": os.environ | {"PATH": folder, "CC": "/bin/false", "PYTHONPATH": folder}}
        install = ["-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--target", folder, wheel]
        subprocess.run([sys.executable, *install], check=True, **elsewhere)
        subprocess.run([sys.executable, "-c", JOB], check=True, **elsewhere)


if __name__ == "__main__":
    (wheel,) = sys.argv[1:]
    main(Path(wheel).resolve())
