# The C examples: a project of their own, which uses an installed Ulna.
cmake_minimum_required(VERSION 4.4)
project(ulna_examples LANGUAGES C)

find_package(ulna 0.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE ulna::ulna PkgConfig::stb)

add_executable(build_graph build_graph.c)
target_link_libraries(build_graph PRIVATE ulna::ulna_static)
