# libulna, shared (ulna) and static (ulna_static), from one set of objects.
find_package(Threads REQUIRED)

add_library(ulna_internal INTERFACE)
target_include_directories(ulna_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
# Quantised results are bit-identical everywhere only if no multiply and add fuse unasked.
target_compile_options(ulna_internal INTERFACE -ffp-contract=off -fno-math-errno -fvisibility=hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX /backends/cpu/kernels/)

add_library(ulna_core OBJECT ${sources})
target_link_libraries(ulna_core PRIVATE ulna_internal)
set(objects $<TARGET_OBJECTS:ulna_core>)

include(backends/cpu/kernels.cmake)

add_library(ulna SHARED ${objects})
add_library(ulna_static STATIC ${objects})
set_target_properties(ulna PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(ulna_static PROPERTIES OUTPUT_NAME ulna)
foreach(library ulna ulna_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads m)
  add_library(ulna::${library} ALIAS ${library})
endforeach()
