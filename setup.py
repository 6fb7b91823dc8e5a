"""Builds the compiled kernel where it can be built, and installs without it elsewhere. See docs/kernel.md.

The metadata is in pyproject.toml.
"""

import os
from glob import glob

from setuptools import Extension, setup

# MINDCV_DATA_BUILD=strict is for CI: a warning is then an error, and a failed build fails the install.
STRICT = os.environ.get("MINDCV_DATA_BUILD") == "strict"
# Without fused multiply-adds, every processor rounds alike.
FLAGS = ["-std=gnu11", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv", "-fvisibility=hidden"]

kernel = Extension(
    "mindcv_data.kernel._native",
    sorted(glob("mindcv_data/kernel/c/*.c")),
    depends=sorted(glob("mindcv_data/kernel/c/*.h")),
    libraries=["m"],
    extra_compile_args=FLAGS + ["-Wall", "-Wextra", "-Werror"] * STRICT,
    optional=not STRICT,
)
setup(ext_modules=[kernel])
