# What the toolchain files share. Each sets `triplet`, which names a cross toolchain of Debian's or
# Ubuntu's, and `emulator`, the qemu-user program that runs the tests. That toolchain gives the C
# library, libgcc and the linker. Its GCC is too old for Ulna, so Clang compiles.
#
# libulna needs nothing more. The tests and the ulna program need libraries: set ULNA_SYSROOT to a
# folder that scripts/make-sysroot.sh has filled.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_C_COMPILER_TARGET ${triplet})
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ULNA_SYSROOT)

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

# Arm kernels may have pages of 16 or 64 KiB, and do not load what is aligned to less.
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-z,max-page-size=65536)
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})

# The environment variable QEMU_CPU chooses the core.
set(CMAKE_CROSSCOMPILING_EMULATOR ${emulator} -L /usr/${triplet})
