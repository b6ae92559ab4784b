cmake_minimum_required(VERSION 4.4)
file(STRINGS include/ulna/ulna.h version REGEX "define ULNA_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(ulna VERSION ${version} LANGUAGES C
        DESCRIPTION "A fast, small neural-network inference engine"
)
include(GNUInstallDirs)

set(least_version_GNU 16)
set(least_version_Clang 22)
if(CMAKE_C_COMPILER_VERSION VERSION_LESS "${least_version_${CMAKE_C_COMPILER_ID}}")
  message(FATAL_ERROR "Ulna needs GCC ${least_version_GNU} or Clang ${least_version_Clang}, but "
                      "${CMAKE_C_COMPILER} is version ${CMAKE_C_COMPILER_VERSION}")
endif()

option(ULNA_BUILD_CLI "Build the ulna program, which needs the libraries in cli/CMakeLists.txt" OFF)
option(ULNA_BUILD_PYTHON "Build the Python extension, which needs Python's headers" OFF)
option(ULNA_BUILD_TESTS "Build the C tests, which need cmocka" OFF)
option(ULNA_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)
option(ULNA_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(ULNA_FUZZ "Build tests/fuzz with libFuzzer, which needs Clang, ULNA_SANITIZE and the program" OFF)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wno-missing-field-initializers)
# Attributes are unions whose other members must read as zero, which GCC leaves undone unless asked.
add_compile_options($<$<C_COMPILER_ID:GNU>:-fzero-init-padding-bits=unions>)
if(ULNA_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(ULNA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(src)
add_subdirectory(delegate)

if(ULNA_BUILD_CLI)
  add_subdirectory(cli)
endif()

if(ULNA_BUILD_PYTHON)
  add_subdirectory(python)
endif()

# A wheel holds only the Python package.
if(NOT SKBUILD)
  include(cmake/packaging.cmake)
endif()

if(ULNA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()

if(ULNA_FUZZ OR (ULNA_BUILD_TESTS AND ULNA_BUILD_CLI))
  add_subdirectory(tests/fuzz)
endif()
