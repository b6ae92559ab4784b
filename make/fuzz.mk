# Fuzzing the readers of files, and measuring how the cost of a model grows.

FUZZ_READERS ?= tflite onnx armnn ulna npy text cache
# For each reader.
FUZZ_SECONDS ?= 1200

fuzz_seeds := build/fuzz-seeds
fuzz_mutants := 6
in_python = PYTHONPATH=$(CURDIR)/build/test/gcc/python:$(CURDIR) \
            ULNA_PROGRAM=$(CURDIR)/build/test/gcc/bin/ulna $(venv)/python

.PHONY: fuzz-seeds build-fuzz test-fuzz fuzz growth
checks += test-fuzz

fuzz-seeds: build-gcc
	rm -rf $(fuzz_seeds)
	$(in_python) tests/python/fuzz_seeds.py $(fuzz_seeds)

# The same mutants each time. One that ends the program is left as build/test/sanitize/finding.
test-fuzz: build-sanitize fuzz-seeds
	cd build/test/sanitize && printf '%s\n' $(FUZZ_READERS) | \
	    ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1 \
	    xargs --max-procs=$(JOBS) -I{} \
	    env ULNA_FUZZ_READER={} tests/fuzz/fuzz $(fuzz_mutants) $(CURDIR)/$(fuzz_seeds)/{}

build-fuzz: test-tools
	$(install) libclang-rt-22-dev llvm-22
	$(call compile,build/fuzz,-DULNA_FUZZ=ON -DULNA_SANITIZE=ON -DCMAKE_C_COMPILER=clang-22 \
	    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-O1 -gline-tables-only")

fuzz: build-fuzz fuzz-seeds ## fuzz FUZZ_READERS, each for FUZZ_SECONDS, going on from the last run
	cd build/fuzz && mkdir -p $(addprefix corpus/,$(FUZZ_READERS)) && \
	printf '%s\n' $(FUZZ_READERS) | xargs --max-procs=$(JOBS) -I{} \
	    env ULNA_FUZZ_READER={} tests/fuzz/fuzz -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=0 \
	    -artifact_prefix={}- -verbosity=0 -print_final_stats=1 corpus/{} $(CURDIR)/$(fuzz_seeds)/{}

growth: build-gcc ## measure the time and memory of models, and of ones ten times as large
	$(install) time
	$(in_python) tests/python/growth.py
