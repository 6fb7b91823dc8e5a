PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Installing builds the kernel, where there is a compiler.
BUILT_FROM := pyproject.toml setup.py $(wildcard mindcv_data/kernel/c/*)
# The tests whose code takes another way without the kernel.
PIXEL_TESTS := tests/golden tests/transforms tests/steps tests/images/test_decode.py tests/batching/test_bad_files.py \
	tests/batching/test_paths.py tests/columns/test_following.py

OLDEST_MINDSPORE := 2.7.0
OLDEST := $(VENV)/mindspore-$(OLDEST_MINDSPORE)

.PHONY: demo test test-quick test-soak test-oldest test-without-kernel lint docs wheel

demo: $(VENV)/.installed
	$(BIN)/python examples/train.py -c configs/demo.yaml

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal

test-quick: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal -m "not slow"

test-soak: $(VENV)/.installed-dev
	MINDCV_DATA_SOAK_ROUNDS=200 $(BIN)/python -m pytest tests/batching/test_worker_lives.py

test-without-kernel: $(VENV)/.installed-dev
	MINDCV_DATA_KERNEL=off $(BIN)/python -m pytest -n auto --dist worksteal $(PIXEL_TESTS) \
		-k "not each_of_mindyolos_steps"

test-oldest: $(VENV)/.installed-dev $(OLDEST)
	PYTHONPATH=$(abspath $(OLDEST)) $(BIN)/python -m pytest -n auto --dist worksteal tests/ms

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict

# The wheel is built from the sdist, so a file that the sdist lacks fails the build.
# Python's own LDSHARED may write this machine's library folder into the kernel as a search path.
# auditwheel gives it the oldest manylinux tag that its symbols allow, and looks for patchelf on PATH.
wheel: $(VENV)/.installed-dev
	rm -rf build/release dist
	MINDCV_DATA_BUILD=strict LDSHARED="$(CC) -shared" $(BIN)/python -m build --outdir build/release
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/release/*.whl
	cp build/release/*.tar.gz dist

$(OLDEST): | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target $@ mindspore==$(OLDEST_MINDSPORE)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.installed-dev: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ $(VENV)/.installed
