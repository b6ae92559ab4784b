# What Arm NN's users meet: its files, the TFLite delegate and ExecuteNetwork. See docs/from-armnn.md.
# `test-gcc` runs most of their tests. These are the ones that need another engine, or a device.

armnn_oracle := build/test/armnn-oracle
old_tflite := build/test/old-tflite

.PHONY: test-dropin bench-dropin
checks += test-dropin

test-dropin: export ULNA_ARMNN_ORACLE := $(abspath $(armnn_oracle))
test-dropin: export ULNA_OLD_TFLITE := $(abspath $(old_tflite))
test-dropin: export ULNA_TEST_OPENCL := 1
test-dropin: export ULNA_CACHE_FOLDER :=
test-dropin: export POCL_CACHE_DIR := $(CURDIR)/build/test/pocl
test-dropin: build-gcc $(armnn_oracle) $(old_tflite)/.installed
	$(install) ocl-icd-libopencl1 pocl-opencl-icd
	build/test/gcc/tests/test_opencl_imports
	$(call pytest,gcc) tests/python/test_{armnn_*,delegate}.py \
	    -k "with_arm_nn or older_release or on_a_device"

$(armnn_oracle): tests/armnn/oracle.cpp
	$(install) libarmnn-dev libarmnn-cpuref-backend22
	@mkdir -p $(@D)
	g++ -std=c++26 -Wall -Werror $< -o $@ -larmnn -larmnnSerializer

# Its last release, which has wheels for Python 3.11 at the latest.
$(old_tflite)/.installed: | $(venv)/pip
	$(venv)/pip install --quiet --no-warn-conflicts --upgrade --target $(@D) \
	    tflite-runtime==2.14.0 "numpy<2"
	@touch $@

bench-dropin: setup $(venv)/bench.group ## time the delegate and .armnn files beside the direct path
	$(call compile,build/bench,$(with_python))
	PYTHONPATH=build/bench/python $(venv)/python -m bench.dropin $(MODELS) $(BENCH_OPTIONS)
