# The safety of runs: random graphs, failed allocations, data races, and what the tests cover.

GRAPHS ?= 100000
FIRST_SEED ?= 0
OPENCL_GRAPHS ?= 4
# One in so many of the fuzzer's seeds.
FAILURE_STRIDE ?= 100

.PHONY: test-threads test-failures test-opencl-runs test-random coverage
checks += test-threads test-failures test-opencl-runs

test-threads: build-gcc
	cmake --build build/test/gcc --parallel $(JOBS) --target racing_base_threads racing_runtime_threads
	build/test/gcc/tests/racing_base_threads
	ULNA_MAX_ISA=portable build/test/gcc/tests/racing_runtime_threads

test-failures: build-sanitize fuzz-seeds
	printf '%s\n' $(fuzz_seeds)/{tflite,onnx,armnn,ulna}/* | sed -n '1~$(FAILURE_STRIDE)p' | \
	    xargs --max-procs=$(JOBS) --max-args=40 build/test/sanitize/tests/test_runtime_failures

# $(call opencl_runs,BUILD)
define opencl_runs
ULNA_TEST_OPENCL=1 build/test/$(1)/tests/test_runtime_data
ULNA_TEST_OPENCL=1 ULNA_TEST_GRAPHS=1 build/test/$(1)/tests/test_runtime_failures
ULNA_TEST_OPENCL=1 ULNA_TEST_GRAPHS=$(OPENCL_GRAPHS) ULNA_TEST_SEED=$(FIRST_SEED) \
    build/test/$(1)/tests/test_runtime_random
endef

test-opencl-runs coverage: export ULNA_CACHE_FOLDER :=
test-opencl-runs coverage: export POCL_CACHE_DIR := $(CURDIR)/build/test/pocl
test-opencl-runs: opencl-tools
	$(call opencl_runs,gcc)

test-random: build-gcc ## try GRAPHS random graphs, from FIRST_SEED on
	ULNA_TEST_GRAPHS=$(GRAPHS) ULNA_TEST_SEED=$(FIRST_SEED) build/test/gcc/tests/test_runtime_random

# The AVX-512 kernels count only where they can run. Counting is too slow for test_limits.py's caps.
coverage: unrun := $(if $(shell grep -m1 avx512_vnni /proc/cpuinfo),,--gcov-exclude-directory '.*avx512.*')
coverage: test-tools $(venv)/coverage.group ## measure how much of src/ the tests run
	$(install) $(opencl_packages)
	$(call compile,build/test/coverage,-DULNA_BUILD_TESTS=ON $(with_python) -DCMAKE_C_COMPILER=gcc \
	    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-O1 --coverage")
	find build/test/coverage -name '*.gcda' -delete
	$(ctest) build/test/coverage
	ULNA_TEST_OPENCL=3 $(ctest) build/test/coverage -R 'test_cpu_(products|layers|elementwise)'
	$(call opencl_runs,coverage)
	$(call pytest,coverage) -m "not slow" --ignore tests/python/test_limits.py
	$(call pytest,coverage) -m "not slow" $(opencl_suites)
	mkdir -p build/coverage
	$(venv)/gcovr -j $(JOBS) --filter src/ $(unrun) --merge-lines --merge-mode-functions=separate \
	    --gcov-ignore-parse-errors=all --html-details build/coverage/index.html \
	    --print-summary --fail-under-line 90 build/test/coverage/src
