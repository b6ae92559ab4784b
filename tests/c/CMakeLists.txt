# Each test_*.c is a cmocka program. They share the helpers in support/, and may see src/.
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support INTERFACE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC ulna_static ulna_internal ${CMOCKA_LIBRARY} m)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
target_link_options(test_runtime_failures PRIVATE LINKER:--wrap=pthread_create,--wrap=pthread_join)
target_compile_definitions(test_inspect_failures PRIVATE
                           FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

# For tests/python/arm_models.py. It needs no cmocka, so that it also builds with musl.
add_executable(replay ../arm/replay.c)
target_link_libraries(replay PRIVATE ulna_static ulna_internal)
set_target_properties(replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# The example back end, which sees the public headers alone, and a copy that claims another version.
foreach(name npu future)
  add_library(${name}_backend MODULE ${PROJECT_SOURCE_DIR}/examples/backend/npu_backend.c)
  target_include_directories(${name}_backend PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(${name}_backend PROPERTIES PREFIX Example_
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(test_runtime_backends ${name}_backend)
endforeach()
target_compile_options(future_backend PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/support/future_version.h)
target_compile_definitions(test_runtime_backends PRIVATE BACKEND_FOLDER="${PROJECT_BINARY_DIR}/tests")
set_tests_properties(test_opencl_imports PROPERTIES SKIP_RETURN_CODE 77)

# An emulator or a sanitizer is slower, and has memory of its own.
if(CMAKE_CROSSCOMPILING OR ULNA_SANITIZE)
  set_tests_properties(test_runtime_random PROPERTIES ENVIRONMENT ULNA_TEST_GRAPHS=100)
  set_tests_properties(test_runtime_failures PROPERTIES ENVIRONMENT ULNA_TEST_GRAPHS=4)
  set_tests_properties(test_runtime_endurance PROPERTIES DISABLED ON)
endif()

# For `make test-threads`. Only the portable kernels are compiled again, and nothing is optimised,
# which takes a fraction of a whole build. The other kernels come from the usual library.
get_target_property(core_sources ulna_core SOURCES)
get_target_property(portable_sources ulna_kernels_portable SOURCES)
add_library(racing OBJECT EXCLUDE_FROM_ALL ${core_sources} ${portable_sources})
target_compile_definitions(racing PRIVATE $<TARGET_PROPERTY:ulna_kernels_portable,COMPILE_DEFINITIONS>)
target_compile_options(racing PUBLIC -fsanitize=thread -O0 -g1 -fwrapv)
target_link_options(racing PUBLIC -fsanitize=thread)
target_link_libraries(racing PRIVATE ulna_internal)
set_target_properties(racing PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # or clang-tidy reads each twice
foreach(name base_threads runtime_threads)
  add_executable(racing_${name} EXCLUDE_FROM_ALL test_${name}.c)
  target_link_libraries(racing_${name} PRIVATE racing test_support)
  set_target_properties(racing_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
