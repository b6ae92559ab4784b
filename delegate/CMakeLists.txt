# The TFLite external delegate. It holds its own copy of the library, and needs nothing of TFLite's.

# Arm NN's options, profile and debug output, which ExecuteNetwork shares.
file(GLOB form_sources CONFIGURE_DEPENDS armnn/*.c)
add_library(ulna_armnn_forms STATIC ${form_sources})
target_include_directories(ulna_armnn_forms PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ulna_armnn_forms PUBLIC ulna_static m)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ulna_delegate SHARED ${sources})
target_link_libraries(ulna_delegate PRIVATE ulna_armnn_forms ulna_internal)
target_link_options(ulna_delegate PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(ulna_armnn_forms PROPERTIES POSITION_INDEPENDENT_CODE ON)

install(TARGETS ulna_delegate)
