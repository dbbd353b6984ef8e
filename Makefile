PYTHON ?= python3
OLDEST_PYTHON ?= $(PYTHON)
NEWEST_PYTHON ?= $(PYTHON)
# The release that the manual's figures were measured with. Older Macs cannot have it.
TORCH ?= torch==2.13.0; sys_platform != 'darwin'
BIN := .venv/bin
# A library's newest release may have no wheel for this computer, where an earlier one has.
INSTALL := install --quiet --prefer-binary
# More workers than cores, since many tests only wait for frames.
PARALLEL ?= --numprocesses 3 --dist loadfile
# A test that needs torch skips itself where there is none.
QUICK := $(PARALLEL) -m "not slow and not acceptance" --ignore tests/training

.PHONY: demo test lint test-oldest test-newest test-windows acceptance weights

demo: .venv/ready
	$(BIN)/heatlight demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)

lint: .venv/ready-for-development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-oldest: .venv-oldest/ready
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest $(QUICK) $(ONLY)

# The parts that lean most on libraries: decoders, HDF5 and the network's runtime.
test-newest: .venv-newest/ready
	OMP_NUM_THREADS=1 .venv-newest/bin/pytest $(QUICK) tests/imaging tests/storage tests/decompose

test-windows:
	PYTHON=$(PYTHON) tests/windows/run

acceptance: .venv/ready-for-development
	$(BIN)/pytest -m acceptance --timeout 3600

# glibc would hand each large tensor back to the system, which costs a seventh of a CPU's step.
weights: .venv/ready-for-development
	MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=4000000000 $(BIN)/python -m training

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip $(INSTALL) "$(TORCH)" --editable .
	$(BIN)/python -c "from heatlight.decompose.default.pretrained import has_encoder; has_encoder()"
	touch $@

.venv/ready-for-development: .venv/ready
	$(BIN)/pip $(INSTALL) --editable ".[dev]"
	touch $@

# These two have no torch, which capture must never need. The oldest has what PySpin's older
# wheels pin users to. The newest has whatever was released last.
.venv-oldest/ready: ITS_PYTHON = $(OLDEST_PYTHON)
.venv-oldest/ready: PINS = "numpy==1.26.*" "opencv-python-headless==4.11.*" "rawpy==0.25.*"
.venv-newest/ready: ITS_PYTHON = $(NEWEST_PYTHON)
.venv-%/ready: .venv/ready
	$(ITS_PYTHON) -m venv --clear $(@D)
	$(BIN)/python -c "from importlib.metadata import requires; print(*requires('heatlight'), sep='\n')" \
		| grep -v -E "^torch|extra == .(dev|train)" | sed -E "s/; extra == .*//" > $(@D)/requirements.txt
	$(@D)/bin/pip $(INSTALL) --no-compile -r $(@D)/requirements.txt $(PINS)
	$(@D)/bin/pip $(INSTALL) --no-deps --editable .
	touch $@
