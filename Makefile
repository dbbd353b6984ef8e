PYTHON ?= python3
OLDEST_PYTHON ?= $(PYTHON)
# The release that the manual's figures were measured with. The package itself allows a range.
TORCH ?= torch==2.13.0
BIN := .venv/bin
# More workers than cores, since many tests only wait for frames.
PARALLEL ?= --numprocesses 3 --dist loadfile
NEED_TORCH := ddip devices losses

.PHONY: demo test lint test-oldest test-windows acceptance weights

demo: .venv/ready
	$(BIN)/heatlight demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-oldest: .venv-oldest/ready
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest $(PARALLEL) -m "not slow and not acceptance" \
		$(NEED_TORCH:%=--ignore tests/decompose/test_%.py) --ignore tests/training

test-windows:
	PYTHON=$(PYTHON) tests/windows/run

acceptance: .venv/ready
	$(BIN)/pytest -m acceptance --timeout 3600

weights: .venv/ready
	$(BIN)/python -m training

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@

# What PySpin's older wheels pin users to. It has no torch, which capture must never need.
.venv-oldest/ready: .venv/ready
	$(OLDEST_PYTHON) -m venv .venv-oldest
	$(BIN)/python -c "from importlib.metadata import requires; print(*requires('heatlight'), sep='\n')" \
		| grep -v -E '^(torch|embreex|numba|onnx|mypy|pycolmap|ruff|import-linter)' | sed -E "s/; extra == .*//" \
		> .venv-oldest/requirements.txt
	.venv-oldest/bin/pip install --quiet -r .venv-oldest/requirements.txt \
		"numpy==1.26.*" "opencv-python-headless==4.11.*"
	.venv-oldest/bin/pip install --quiet --no-deps --editable .
	touch $@
