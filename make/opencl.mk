# Testing the opencl back end with no GPU: on PoCL, and on Oclgrind's simulated device.

opencl_packages := ocl-icd-libopencl1 oclgrind pocl-opencl-icd
opencl_suites := tests/python/opencl_behaviour.py tests/python/opencl_models.py
oclgrind := scripts/run-on-oclgrind.sh
comma := ,
small_device := --max-wgsize 16 --local-mem-size 1024

# $(call trials,HOW MANY OF EACH KIND,FEATURES,PROGRAMS,WRAPPER)
trials = printf 'build/test/gcc/tests/test_cpu_%s\n' $(3) | \
         ULNA_TEST_OPENCL=$(1) ULNA_OPENCL_FEATURES=$(2) xargs --max-procs=$(JOBS) -I{} env $(4) {}

.PHONY: opencl-tools test-opencl test-opencl-long bench-gpu
checks += test-opencl

opencl-tools: build-gcc
	$(install) $(opencl_packages)

# Each trial builds a program or two, which is where the time goes.
test-opencl test-opencl-long: export ULNA_CACHE_FOLDER :=
test-opencl test-opencl-long: export POCL_CACHE_DIR := $(CURDIR)/build/test/pocl
test-opencl: opencl-tools
	$(call trials,3,,products layers elementwise)
	$(call trials,1,local-memory,products layers elementwise,$(oclgrind))
	$(call trials,1,images,products layers,$(oclgrind) $(small_device))
	$(call pytest,gcc) -m "not slow" $(opencl_suites)

# On the default device, so on a GPU if there is one.
test-opencl-long: opencl-tools ## run every trial and every model on opencl
	$(call trials,1000,,products layers elementwise)
	$(call trials,30,local-memory,products)
	$(call trials,30,images$(comma)no-local-memory,products)
	$(call pytest,gcc) $(opencl_suites)

bench-gpu: setup $(venv)/exporters.group ## time opencl beside PyTorch on an NVIDIA GPU
	$(call compile,build/bench,$(with_python))
	PYTHONPATH=build/bench/python $(venv)/python -m bench.gpu $(BENCH_OPTIONS)
