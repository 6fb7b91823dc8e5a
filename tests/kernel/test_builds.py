"""The C code as it is built: with sanitizers, for each processor, and where it cannot be built."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from mindcv_data import kernel
from support.data import PROJECT

HERE, SOURCES = Path(__file__).parent, PROJECT / "mindcv_data/kernel/c"
FLAGS = ["-std=gnu11", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", f"-I{SOURCES}"]
SANITIZERS = ["-O1", "-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
needs_kernel = pytest.mark.skipif(bool(kernel.absence), reason="needs the compiled kernel")


def run(*command, cwd=None, **environment):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=os.environ | environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.slow
@needs_kernel
def test_no_input_trips_the_sanitizers_or_decodes_otherwise_than_a_library(tmp_path):
    module, python = tmp_path / "_native.so", f"-I{sysconfig.get_path('include')}"
    run("gcc", *FLAGS, *SANITIZERS, python, "-shared", "-fPIC", *SOURCES.glob("*.c"), "-lm", "-o", module)
    preload = {"LD_PRELOAD": run("gcc", "-print-file-name=libasan.so"), "ASAN_OPTIONS": "detect_leaks=0"}
    rounds = os.environ.get("MINDCV_DATA_FUZZ_ROUNDS", 2500)
    for script in ("fuzz.py", "fuzz_decoder.py", "fuzz_png.py"):
        for loops in ("vector", "portable"):
            command = sys.executable, HERE / script, module, rounds, loops
            counts = run(*command, MINDCV_DATA_KERNEL=loops, PYTHONMALLOC="malloc", **preload)
            assert min(map(int, counts.split())) > 200  # each outcome was met many times


@pytest.mark.slow
@needs_kernel
@pytest.mark.parametrize("arm", [False, True])
def test_vector_loops_give_the_portable_ones_bits(tmp_path, arm):
    foreign = arm and platform.machine() != "aarch64"
    compiler = ["aarch64-linux-gnu-gcc", "-static"] if foreign else ["gcc"]
    run(*compiler, *FLAGS, "-O3", HERE / "compare_rows.c", *SOURCES.glob("rows_*.c"), "-o", tmp_path / "compare")
    name = run(*["qemu-aarch64"] * foreign, tmp_path / "compare")
    assert name in (["NEON"] if arm else ["AVX2", "NEON", "none"])


@needs_kernel
def test_the_module_shows_no_symbol_but_its_entry():
    symbols = run("nm", "--dynamic", kernel.native.__file__).splitlines()
    assert [line.split()[-1] for line in symbols if line.split()[-2] in "TDBR"] == ["PyInit__native"]
    assert [line for line in symbols if "jpeg" in line] == []


def test_without_a_compiler_it_builds_and_says_how_to_get_the_kernel(tmp_path):
    shutil.copytree(PROJECT / "mindcv_data", tmp_path / "mindcv_data", ignore=shutil.ignore_patterns("*.so", "*.pyc"))
    shutil.copy(PROJECT / "setup.py", tmp_path)
    build = sys.executable, "setup.py", "build_ext", "--inplace"
    run(*build, cwd=tmp_path, CC="false", MINDCV_DATA_BUILD="")
    with pytest.raises(AssertionError, match="false"):
        run(*build, cwd=tmp_path, CC="false", MINDCV_DATA_BUILD="strict")
    # Without `site`, an editable install cannot lend its own build.
    path = os.pathsep.join([str(tmp_path), sysconfig.get_path("platlib")])
    code = """
import numpy, warnings, mindcv_data as md
dataset = md.from_arrays(numpy.zeros((2, 8, 8, 3), "uint8"), [0, 1])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
        md.create_loader(dataset, 1)
print(*(warning.message for warning in caught))
"""
    said = run(sys.executable, "-S", "-c", code, cwd=tmp_path, PYTHONPATH=path, MINDCV_DATA_KERNEL="")
    assert said.count("is not built") == 1
    assert "apt install gcc python3-dev" in said
