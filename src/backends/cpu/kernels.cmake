# The kernels are compiled once for each instruction set, and chosen between at run time.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.c)
file(GLOB reduced_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/reduced/*.c)

# `name` ends the names of its tables, and `vectors` chooses its vector header.
macro(compile_kernels sources name vectors)
  add_library(ulna_kernels_${name} OBJECT ${${sources}})
  target_link_libraries(ulna_kernels_${name} PRIVATE ulna_internal)
  string(TOUPPER ${vectors} upper_name)
  target_compile_definitions(ulna_kernels_${name} PRIVATE ULNA_TARGET=${name} ULNA_TARGET_${upper_name})
  target_compile_options(ulna_kernels_${name} PRIVATE -fwrapv ${ARGN})
  list(APPEND objects $<TARGET_OBJECTS:ulna_kernels_${name}>)
endmacro()

macro(add_kernels name)
  compile_kernels(kernel_sources ${name} ${name} ${ARGN})
endmacro()

add_kernels(portable)
if(CMAKE_SIZEOF_VOID_P EQUAL 8 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  # For x86, GCC interleaves independent chains of steps only if it is asked to.
  set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/kernels/elementwise.c
               PROPERTY COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
  # Winograd's method for 8-bit layers multiplies pairs of int16.
  set(avx2_sources ${kernel_sources} ${reduced_sources})
  compile_kernels(avx2_sources avx2 avx2 -mavx2 -mfma -mf16c)
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
  add_kernels(avx512 ${avx512})
  compile_kernels(reduced_sources avx512bf16 avx512 ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm)")
  include(${PROJECT_SOURCE_DIR}/cmake/arm-kernels.cmake)
endif()
