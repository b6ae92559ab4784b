# The ulna program. It sees only the library's public headers.
option(ULNA_STATIC_CLI "Link the ulna program statically, to copy it to another machine" OFF)

find_package(PkgConfig REQUIRED)
pkg_check_modules(CLI REQUIRED glib-2.0>=2.68 jansson>=2.13 libexif libjpeg libpng popt stb)

# All but the commands and main.c is a library, on which other programs can be thin layers too.
file(GLOB shared_sources CONFIGURE_DEPENDS *.c files/*.c)
list(FILTER shared_sources EXCLUDE REGEX /main\\.c$)
add_library(ulna_cli_parts STATIC ${shared_sources})
target_include_directories(ulna_cli_parts PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(ulna_cli_parts SYSTEM PUBLIC ${CLI_INCLUDE_DIRS})
if(ULNA_STATIC_CLI)
  target_link_libraries(ulna_cli_parts PUBLIC -static ulna_static ${CLI_STATIC_LDFLAGS} m)
else()
  target_link_libraries(ulna_cli_parts PUBLIC ulna_static ${CLI_LDFLAGS} m)
endif()

file(GLOB commands CONFIGURE_DEPENDS commands/*.c)
add_executable(ulna_cli main.c ${commands})
set_target_properties(ulna_cli PROPERTIES OUTPUT_NAME ulna)
target_link_libraries(ulna_cli PRIVATE ulna_cli_parts)

install(TARGETS ulna_cli)
install(FILES ulna.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

file(GLOB execute_network_sources CONFIGURE_DEPENDS execute_network/*.c)
add_executable(ExecuteNetwork ${execute_network_sources})
target_link_libraries(ExecuteNetwork PRIVATE ulna_armnn_forms ulna_cli_parts)
install(TARGETS ExecuteNetwork)
