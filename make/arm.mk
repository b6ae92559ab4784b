# Building for Arm, and testing there under emulation. See docs/arm.md.

# Each system that Ulna is built for: its toolchain file, Debian's name for it, and the
# packages that give Clang its C library and linker.
toolchain.aarch64 := aarch64-linux-gnu
toolchain.musl := aarch64-linux-musl
toolchain.armv7 := arm-linux-gnueabihf
architecture.aarch64 := arm64
architecture.musl := arm64
architecture.armv7 := armhf
runtime.arm64 := gcc-aarch64-linux-gnu libc6-dev-arm64-cross
runtime.armhf := gcc-arm-linux-gnueabihf libc6-dev-armhf-cross

# $(call for_arm,SYSTEM)
for_arm = -DCMAKE_TOOLCHAIN_FILE=cmake/$(toolchain.$(1)).cmake -DULNA_STATIC_CLI=ON \
          -DULNA_SYSROOT=$(abspath build/sysroot-$(architecture.$(1)))

.PHONY: cross cross-armv7 build-aarch64 build-armv7 build-musl test-arm test-arm-fully pipeline
checks += test-arm

cross: build/sysroot-arm64/.unpacked ## build build/aarch64/bin/ulna, statically linked, and its libraries
	$(call compile,build/aarch64,$(call for_arm,aarch64))

cross-armv7: build/sysroot-armhf/.unpacked
	$(call compile,build/armv7,$(call for_arm,armv7))

.PRECIOUS: build/sysroot-%/.unpacked
build/sysroot-%/.unpacked: | cross-tools-%
	scripts/make-sysroot.sh $* $(@D) libcmocka-dev musl-dev $(cli_libraries)
	@touch $@

.PHONY: cross-tools-arm64 cross-tools-armhf
cross-tools-arm64 cross-tools-armhf: cross-tools-%:
	$(install) clang-22 ninja-build pkg-config mmdebstrap qemu-user $(runtime.$*)

build-aarch64 build-musl: build/sysroot-arm64/.unpacked
build-armv7: build/sysroot-armhf/.unpacked
build-aarch64 build-armv7: build-%:
	$(call compile,build/test/$*,$(strict) $(call for_arm,$*))

# The sysroot's other libraries are glibc's, so this builds only what needs none of them.
build-musl:
	cmake -S . -B build/test/musl --log-level=WARNING $(strict) $(call for_arm,musl) \
	    --no-warn-unused-cli -DCMOCKA_LIBRARY=unused
	cmake --build build/test/musl --parallel $(JOBS) --target replay

comma := ,
# $(call ctest_on,SYSTEM,CORE,PAGE SIZE,INSTRUCTION SET)
ctest_on = QEMU_CPU=$(2) QEMU_PAGESIZE=$(3) ULNA_TEST_ISA=$(4) $(ctest) build/test/$(1)
demo_names_star := $(demo) | sed -n '/^Top classes/{n;p}' | grep star
arm_models = $(call pytest,gcc) --dist=loadgroup tests/python/arm_models.py

# Each core tries the kernels that it would choose. The oldest of each width runs the other tests
# too, and would stop at any instruction that it lacks.
test-docs: build-aarch64

test-arm: build-aarch64 build-armv7 build-gcc
	$(call ctest_on,aarch64,cortex-a53,4096,neon)
	$(call ctest_on,aarch64,cortex-a76,16384,dotprod) -R test_cpu_
	$(call ctest_on,aarch64,max,65536,i8mm) -R test_cpu_
	$(call ctest_on,armv7,cortex-a8,4096,neon)
	qemu-aarch64 -cpu cortex-a53 build/test/aarch64/bin/ulna $(demo_names_star)
	qemu-arm -cpu cortex-a8 build/test/armv7/bin/ulna $(demo_names_star)
	$(arm_models) -m "not slow"
	$(call model_loops,build/test/aarch64)
	$(call pytest,gcc) tests/python/test_bench_pipeline.py

test-arm-fully: test-arm build-musl test-threads
	$(call ctest_on,aarch64,cortex-a53,4096,portable) -R test_cpu_
	$(call ctest_on,armv7,cortex-a9$(comma)neon=off,4096,portable) -R test_cpu_
	$(arm_models) -m slow

# $(call model_loops,FOLDER)
define model_loops
$(install) llvm-19
$(venv)/python -m bench.pipeline $(1)
endef

pipeline: cross $(venv)/bench.group ## model the Arm kernels' inner loops with llvm-mca
	$(call model_loops,build/aarch64)
