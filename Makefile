# Each target sets up what it needs in $(VENV). PYTHON must be 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
OUT ?= build/demo/results

BIN = $(VENV)/bin

.PHONY: demo test test-lowest lint

# make demo [SLIDE=your.svs] [ARGS="--mpp 0.25"]
demo: $(VENV)/.plain-installed
ifeq ($(strip $(SLIDE)),)
	"$(BIN)/python" benchmarks/demo_slide.py build/demo
	"$(BIN)/mitostroma" analyze build/demo/study.csv -o "$(OUT)" $(ARGS)
	@echo
	@echo "This small study has a carcinoma, which is of the ovary and too small for a hot spot,"
	@echo "and normal skin as the control. For a slide of your own: make demo SLIDE=/path/to/slide.svs"
else
	"$(BIN)/mitostroma" analyze "$(patsubst ~/%,$(HOME)/%,$(SLIDE))" -o "$(OUT)" $(ARGS)
endif

# make test [ARGS="tests/engine -x"]
test: $(VENV)/.dev-installed
	"$(BIN)/python" -m pytest $(ARGS)

# The same tests, in an environment of their own that has each dependency at its lower bound.
test-lowest:
	mkdir -p build
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)".*/\1==\2/p' pyproject.toml > build/lowest.txt
	$(MAKE) test VENV="$(VENV)-lowest" PIP_OPTIONS="--constraint build/lowest.txt"

lint: $(VENV)/.dev-installed
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv "$(VENV)"

$(VENV)/.plain-installed: pyproject.toml | $(BIN)/pip
	"$(BIN)/python" -m pip install --quiet --editable .
	touch "$@"

$(VENV)/.dev-installed: pyproject.toml | $(BIN)/pip
	"$(BIN)/python" -m pip install --quiet $(PIP_OPTIONS) --editable ".[train,cluster,czi,dev]"
	touch "$@" "$(VENV)/.plain-installed"
