# The kernels are compiled once for each instruction set, and chosen between at run time.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.c)

function(add_kernels name)
  add_library(ulna_kernels_${name} OBJECT ${kernel_sources})
  target_link_libraries(ulna_kernels_${name} PRIVATE ulna_internal)
  string(TOUPPER ${name} upper_name)
  target_compile_definitions(ulna_kernels_${name} PRIVATE ULNA_TARGET=${name} ULNA_TARGET_${upper_name})
  target_compile_options(ulna_kernels_${name} PRIVATE -fwrapv ${ARGN})
  set(objects ${objects} $<TARGET_OBJECTS:ulna_kernels_${name}> PARENT_SCOPE)
endfunction()

add_kernels(portable)
if(CMAKE_SIZEOF_VOID_P EQUAL 8 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm)")
  include(${PROJECT_SOURCE_DIR}/cmake/arm-kernels.cmake)
endif()
