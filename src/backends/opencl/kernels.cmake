# Embeds each kernels/NAME.cl in the library as the string ulna_cl_NAME_source. The build runs this
# same file as a script to write them.
file(GLOB opencl_sources ${CMAKE_CURRENT_LIST_DIR}/kernels/*.cl)

if(CMAKE_SCRIPT_MODE_FILE)
  set(text "/* Made by kernels.cmake. */\n#include \"backends/opencl/api.h\"\n")
  foreach(source ${opencl_sources})
    get_filename_component(name ${source} NAME_WE)
    file(READ ${source} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND text "const char ulna_cl_${name}_source[] = {${bytes}0};\n")
  endforeach()
  file(WRITE ${OUTPUT} "${text}")
  return()
endif()

file(GLOB opencl_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.cl)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/opencl_sources.c)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_LIST_FILE}
  DEPENDS ${opencl_sources} ${CMAKE_CURRENT_LIST_FILE}
  COMMENT "Embedding the OpenCL kernels")
target_sources(ulna_core PRIVATE ${embedded})
# Before glibc 2.34, dlopen is in a library of its own.
link_libraries(${CMAKE_DL_LIBS})
