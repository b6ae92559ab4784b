# Cross-compiles the library for 64-bit Arm Linux with musl, and links programs statically.
# ULNA_SYSROOT must hold the package musl-dev.
include(${CMAKE_CURRENT_LIST_DIR}/aarch64-linux-gnu.cmake)

# musl's own instructions to GCC, with their paths moved into the sysroot.
file(READ ${ULNA_SYSROOT}/usr/lib/aarch64-linux-musl/musl-gcc.specs specs)
string(REPLACE /usr/ ${ULNA_SYSROOT}/usr/ specs "${specs}")
file(WRITE ${CMAKE_BINARY_DIR}/musl-gcc.specs "${specs}")

set(CMAKE_C_FLAGS_INIT -specs=${CMAKE_BINARY_DIR}/musl-gcc.specs)
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -static")
