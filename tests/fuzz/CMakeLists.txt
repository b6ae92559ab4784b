# One program for every reader: on libFuzzer with ULNA_FUZZ, and otherwise on repeatable.c.
set(tensor_files ${PROJECT_SOURCE_DIR}/cli/execute_network/tensor_files.c)
add_executable(fuzz cache.c models.c mutate_messages.c mutate_words.c readers.c tensors.c
                    ${tensor_files})
target_include_directories(fuzz PRIVATE ${PROJECT_SOURCE_DIR}/cli/execute_network)
target_link_libraries(fuzz PRIVATE ulna_armnn_forms ulna_cli_parts ulna_internal)
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(ULNA_FUZZ)
  # The kernels are sanitized like the rest, but counting their turns would only cost time.
  set(coverage -fsanitize-coverage=inline-8bit-counters,pc-table)
  target_compile_options(ulna_core PRIVATE ${coverage})
  target_compile_options(ulna_cli_parts PRIVATE ${coverage} -fsanitize-coverage=trace-cmp)
  set_source_files_properties(${tensor_files} PROPERTIES COMPILE_OPTIONS ${coverage})
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz PRIVATE repeatable.c)
endif()
