# The Python package. It is importable from <build>/python, and installed only into a wheel.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

set(package_folder ${CMAKE_CURRENT_BINARY_DIR}/ulna)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(ulna_python MODULE ${sources})
target_link_libraries(ulna_python PRIVATE ulna_static Python::NumPy)
# Debian's python3-numpy puts its own, older headers among Python's, so ours must come first.
target_include_directories(ulna_python SYSTEM BEFORE PRIVATE ${Python_NumPy_INCLUDE_DIRS})
# The library's symbols stay private, so that another libulna in the process cannot replace them.
target_link_options(ulna_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(ulna_python PROPERTIES
  OUTPUT_NAME _native
  SUFFIX .abi3.so
  C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${package_folder})

file(MAKE_DIRECTORY ${package_folder})
file(GLOB modules CONFIGURE_DEPENDS ulna/*.py ulna/*.pyi ulna/py.typed)
foreach(module ${modules})
  get_filename_component(name ${module} NAME)
  file(CREATE_LINK ${module} ${package_folder}/${name} SYMBOLIC)
endforeach()

add_dependencies(ulna_python ulna_delegate)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libulna_delegate.so
     ${package_folder}/libulna_delegate.so SYMBOLIC)

if(SKBUILD)
  install(TARGETS ulna_python ulna_delegate LIBRARY DESTINATION ulna COMPONENT python)
endif()
