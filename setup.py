"""Builds the compiled kernel where it can be built, and installs without it elsewhere. See docs/kernel.md.

The metadata is in pyproject.toml.
"""

import os
import sys
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import LinkError

# MINDCV_DATA_BUILD=strict is for CI: a warning is then an error, and a failed build fails the install.
STRICT = os.environ.get("MINDCV_DATA_BUILD") == "strict"
# Without fused multiply-adds, every processor rounds alike.
FLAGS = ["-std=gnu11", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv", "-fvisibility=hidden"]
# Our own copy of libjpeg-turbo, hidden from those in MindSpore, Pillow and OpenCV, and they from it.
PRIVATE_LIBJPEG = ["-l:libjpeg.a", "-Wl,--exclude-libs,ALL"]


class BuildKernel(build_ext):
    def build_extension(self, extension):
        if sys.platform == "linux":
            try:
                extension.extra_link_args = PRIVATE_LIBJPEG
                return super().build_extension(extension)
            except LinkError:
                if STRICT:
                    raise
                self.warn("no static libjpeg-turbo could be linked, so the kernel will use this machine's shared one")
        extension.extra_link_args = ["-ljpeg"]
        return super().build_extension(extension)


kernel = Extension(
    "mindcv_data.kernel._native",
    sorted(glob("mindcv_data/kernel/c/*.c")),
    depends=sorted(glob("mindcv_data/kernel/c/*.h")),
    libraries=["m"],
    extra_compile_args=FLAGS + ["-Wall", "-Wextra", "-Werror"] * STRICT,
    optional=not STRICT,
)
setup(ext_modules=[kernel], cmdclass={"build_ext": BuildKernel})
