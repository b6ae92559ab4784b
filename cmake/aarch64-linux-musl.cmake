# Cross-compiles the library for 64-bit Arm Linux with musl, and links programs statically.
# ULNA_SYSROOT must hold the package musl-dev.
include(${CMAKE_CURRENT_LIST_DIR}/aarch64-linux-gnu.cmake)

# musl's headers, start files and libraries take the place of glibc's.
set(musl_libraries ${ULNA_SYSROOT}/usr/lib/aarch64-linux-musl)
set(CMAKE_C_FLAGS_INIT "-nostdlibinc -idirafter ${ULNA_SYSROOT}/usr/include/aarch64-linux-musl")
string(APPEND CMAKE_SHARED_LINKER_FLAGS_INIT " -B${musl_libraries} -L${musl_libraries}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "${CMAKE_SHARED_LINKER_FLAGS_INIT} -static")
