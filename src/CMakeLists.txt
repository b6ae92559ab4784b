# libulna, shared (ulna) and static (ulna_static), from one set of objects.
find_package(Threads REQUIRED)

add_library(ulna_internal INTERFACE)
target_include_directories(ulna_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
# Quantised results are bit-identical everywhere only if no multiply and add fuse unasked.
target_compile_options(ulna_internal INTERFACE -ffp-contract=off -fno-math-errno -fvisibility=hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS backends/cpu/kernels/*.c)
list(FILTER sources EXCLUDE REGEX /backends/cpu/kernels/)

add_library(ulna_core OBJECT ${sources})
target_link_libraries(ulna_core PRIVATE ulna_internal)
set(objects $<TARGET_OBJECTS:ulna_core>)

# The kernels are compiled once for each instruction set, and chosen between at run time.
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
elseif(CMAKE_SIZEOF_VOID_P EQUAL 8 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_kernels(neon)
  add_kernels(dotprod -march=armv8.2-a+dotprod)
endif()

add_library(ulna SHARED ${objects})
add_library(ulna_static STATIC ${objects})
set_target_properties(ulna PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(ulna_static PROPERTIES OUTPUT_NAME ulna)
foreach(library ulna ulna_static)
  target_include_directories(${library} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${library} PRIVATE Threads::Threads m)
endforeach()
