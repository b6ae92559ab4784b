# The everyday commands; `make help` lists them. CMake does the building.
# Plain `make` only builds. The others first install what they lack beside GCC and CMake, and say so.

JOBS ?= $(shell nproc)
# The system's own, which the packages below complete; 3.11 or later.
PYTHON ?= /usr/bin/python3
# What `make bench` times, and how.
MODELS ?= ../shared/models
BENCH_OPTIONS ?=

export CMAKE_GENERATOR ?= Ninja
MAKEFLAGS += --no-print-directory
SHELL := bash
.SHELLFLAGS := -o pipefail -c
# Each step uses every processor, and apt allows one installation at a time.
.NOTPARALLEL:
.DELETE_ON_ERROR:

cli_libraries := libexif-dev libglib2.0-dev libjansson-dev libjpeg-dev libpng-dev libpopt-dev \
                 libstb-dev
build_packages := libc6-dev ninja-build pkg-config $(cli_libraries)
python_packages := ca-certificates python3-dev python3-venv
lint_packages := clang-22 clang-format-22 clang-tidy-22 shellcheck
emulator_packages := bochs bochs-term bochsbios cpio isolinux syslinux-common vgabios xorriso
install := @scripts/install-packages.sh

venv := build/venv/bin
c_files = $(shell find . \( -name build -o -name '.?*' \) -prune -o -name '*.[ch]' -print)

# $(call compile,FOLDER,CMAKE OPTIONS)
define compile
cmake -S . -B $(1) --log-level=WARNING -DULNA_BUILD_CLI=ON $(2)
cmake --build $(1) --parallel $(JOBS)
endef

with_python := -DULNA_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(venv))/python
demo := run examples/shapes/shapes-int8.tflite --input examples/shapes/picture.png \
        --labels examples/shapes/labels.txt

.PHONY: all setup demo test quick lint format bench train clean help

all: ## build build/bin/ulna and build/lib, installing nothing
	$(call compile,build) || { echo "If something is missing, run: make setup" >&2; false; }

setup: ## install what `make` needs
	$(install) $(build_packages)

demo: setup all ## classify a picture with a small model
	build/bin/ulna $(demo)

# Each file there holds one topic's commands, and adds its parts of `make test` to `checks`.
checks := lint test-gcc test-clang test-sanitize test-avx512 demo
include $(wildcard make/*.mk)

test: $(checks) ## run every check
	@echo "All checks passed."

quick: lint-style build-gcc ## run the everyday subset of the checks
	$(ctest) build/test/gcc
	$(call pytest,gcc) -m "not slow"

lint: lint-style lint-tidy ## check formatting, types and static analysis

format: $(venv)/lint.group ## format all C and Python
	$(install) clang-format-22
	@clang-format-22 -i $(c_files)
	$(venv)/ruff check --select I --fix --quiet
	$(venv)/ruff format

bench: setup $(venv)/bench.group ## time Ulna beside other engines on the models in MODELS
	$(call compile,build/bench,$(with_python))
	PYTHONPATH=build/bench/python $(venv)/python -m bench $(MODELS) $(BENCH_OPTIONS)

train: $(venv)/train.group ## train the demo's model again
	$(venv)/python examples/shapes/train.py

clean: ## remove all that was built or fetched
	rm -rf build

help: ## list these commands
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1\t\2/p' $(MAKEFILE_LIST) | expand --tabs=13

# ---- What the commands fetch ----

$(venv)/pip:
	$(install) $(python_packages)
	@echo "Making a Python environment in build/venv"
	$(PYTHON) -m venv build/venv
	$@ install --quiet "pip>=25.1"

$(venv)/%.group: pyproject.toml | $(venv)/pip
	@echo "Installing pyproject.toml's \"$*\" group in build/venv"
	$(venv)/pip install --quiet --group $*
	@touch $@

# ---- The parts of `make test`, each of which can be run alone ----

.PHONY: test-tools build-gcc build-clang build-sanitize lint-style lint-tidy \
        test-gcc test-clang test-sanitize test-avx512 \
        test-converters test-exporters operators-page

strict := -DULNA_BUILD_TESTS=ON -DULNA_WARNINGS_AS_ERRORS=ON
ctest := ctest --parallel $(JOBS) --output-on-failure --no-tests=error --timeout 900 --test-dir
tidy := xargs --max-procs=$(JOBS) --max-args=1 clang-tidy-22 --quiet
# $(call pytest,BUILD)
pytest = PYTHONPATH=$(CURDIR)/build/test/$(1)/python ULNA_PROGRAM=$(CURDIR)/build/test/$(1)/bin/ulna \
         $(venv)/pytest --quiet --numprocesses=$(JOBS)

test-tools: $(venv)/dev.group
	$(install) $(build_packages) $(python_packages) $(lint_packages) libcmocka-dev

build-gcc build-clang: build-%: test-tools
	$(call compile,build/test/$*,$(strict) $(with_python) -DCMAKE_C_COMPILER=$(subst clang,clang-22,$*))

build-sanitize: test-tools
	$(call compile,build/test/sanitize,$(strict) $(with_python) -DCMAKE_C_COMPILER=gcc \
	    -DULNA_SANITIZE=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-O1 -g1")

lint-style: test-tools
	@clang-format-22 --dry-run --Werror $(c_files)
	$(venv)/ruff format --check
	$(venv)/ruff check
	$(venv)/mypy
	shellcheck scripts/*.sh .ci/run

# A kernel file is checked once for each instruction set; Neon's come from the AArch64 build.
# The examples are a project of their own, so the build does not say where their stb is.
lint-tidy: build-clang build-aarch64
	@echo "clang-tidy"
	@{ echo $(filter %.c,$(c_files)) | $(tidy) -p build/test/clang \
	       --extra-arg="$$(pkg-config --cflags-only-I stb | sed 's/-I/-isystem/; s/ *$$//')" && \
	   echo src/backends/cpu/kernels/*.c | $(tidy) -p build/test/aarch64; } 2>&1 | \
	   sed '/ generated\.$$/d'

test-gcc: build-gcc
	$(ctest) build/test/gcc
	$(call pytest,gcc)

test-clang: build-clang
	$(ctest) build/test/clang

# Python itself is not sanitized: it needs the run-times loaded first, and leaks on purpose.
test-sanitize: build-sanitize
	$(ctest) build/test/sanitize
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0 \
	    $(call pytest,sanitize) -m "not slow" --capture=sys \
	    tests/python/test_{armnn,cli,onnx,session,tflite}*.py

test-avx512: kernel_tests := build/test/gcc/tests/test_cpu_*
test-avx512: build-gcc
ifeq ($(shell uname -m)$(shell grep -o -m1 avx512_vnni /proc/cpuinfo),x86_64)
	$(install) $(emulator_packages)
	scripts/run-on-avx512.sh -t 1800 -e ULNA_TEST_ISA=avx512 -e ULNA_TEST_IN_BOCHS=1 \
	    $$(printf -- '-f %s ' $(kernel_tests)) \
	    /bin/sh -c 'status=0; for test in $(kernel_tests); do $$test || status=1; done; exit $$status'
else
	@echo "No emulator is needed: this processor runs the AVX-512 kernels itself, or is not x86."
endif

# ---- Outside `make test` ----

# Installs TensorFlow, which is large.
test-converters: build-gcc $(venv)/converters.group
	$(call pytest,gcc) tests/python/tflite_exports.py

# Installs PyTorch, which is larger.
test-exporters: build-gcc $(venv)/exporters.group
	$(call pytest,gcc) tests/python/onnx_exports.py

operators-page: build-gcc
	PYTHONPATH=build/test/gcc/python $(venv)/python tests/python/tflite_operators_page.py
