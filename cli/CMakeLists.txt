# The ulna program. It sees only the library's public headers.
option(ULNA_STATIC_CLI "Link the ulna program statically, to copy it to another machine" OFF)

find_package(PkgConfig REQUIRED)
pkg_check_modules(CLI REQUIRED glib-2.0>=2.68 jansson libexif libjpeg libpng popt stb)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(ulna_cli ${sources})
set_target_properties(ulna_cli PROPERTIES OUTPUT_NAME ulna)
target_include_directories(ulna_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(ulna_cli SYSTEM PRIVATE ${CLI_INCLUDE_DIRS})
if(ULNA_STATIC_CLI)
  target_link_libraries(ulna_cli PRIVATE -static ulna_static ${CLI_STATIC_LDFLAGS} m)
else()
  target_link_libraries(ulna_cli PRIVATE ulna_static ${CLI_LDFLAGS} m)
endif()
