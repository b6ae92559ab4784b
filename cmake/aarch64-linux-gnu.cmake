# Cross-compiles for 64-bit Arm Linux with Debian's or Ubuntu's toolchain; tests run under qemu-user.
#
# libulna needs nothing more. The tests and the ulna program need libraries: set ULNA_SYSROOT to a
# folder that scripts/make-sysroot.sh has filled.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(triplet aarch64-linux-gnu)
set(CMAKE_C_COMPILER ${triplet}-gcc)

set(CMAKE_FIND_ROOT_PATH ${ULNA_SYSROOT} /usr/${triplet})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

if(ULNA_SYSROOT)
  # Searched last, so that the C library's headers are the toolchain's own.
  set(CMAKE_C_FLAGS_INIT
      "-idirafter ${ULNA_SYSROOT}/usr/include -idirafter ${ULNA_SYSROOT}/usr/include/${triplet}")
  set(ENV{PKG_CONFIG_SYSROOT_DIR} ${ULNA_SYSROOT})
  set(ENV{PKG_CONFIG_LIBDIR} ${ULNA_SYSROOT}/usr/lib/${triplet}/pkgconfig)
endif()

# The environment variable QEMU_CPU chooses the core.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/${triplet})
