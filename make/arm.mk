# Building for Arm, and testing there under emulation.

cross_packages := gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap qemu-user
sysroot := build/sysroot-arm64
for_aarch64 := -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64-linux-gnu.cmake -DULNA_STATIC_CLI=ON \
               -DULNA_SYSROOT=$(abspath $(sysroot))

.PHONY: cross build-aarch64 test-aarch64
checks += test-aarch64

cross: $(sysroot)/.unpacked ## build build/aarch64/bin/ulna, statically linked, and its libraries
	$(call compile,build/aarch64,$(for_aarch64))

$(sysroot)/.unpacked: | cross-tools
	scripts/make-sysroot.sh arm64 $(sysroot) libcmocka-dev $(cli_libraries)
	@touch $@

.PHONY: cross-tools
cross-tools:
	$(install) cmake ninja-build pkg-config $(cross_packages)

build-aarch64: $(sysroot)/.unpacked
	$(call compile,build/test/aarch64,$(strict) $(for_aarch64))

# On the oldest core, which has no instruction beyond ARMv8.0; then the kernels that need more.
test-aarch64: export QEMU_CPU ?= cortex-a53
test-aarch64: build-aarch64
	$(ctest) build/test/aarch64
	qemu-aarch64 build/test/aarch64/bin/ulna $(demo) | sed -n '/^Top classes/{n;p}' | grep star
	QEMU_CPU=cortex-a76 ULNA_TEST_ISA=dotprod $(ctest) build/test/aarch64 -R test_cpu_
