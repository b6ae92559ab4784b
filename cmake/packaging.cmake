# What `cmake --install` puts in place, and the .deb that CPack makes of it. An installed tree names
# no absolute path, so it may be moved.
install(TARGETS ulna ulna_static EXPORT ulna INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ulna TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# For find_package(ulna). A CPS file can require only other packages, and Threads is a mere module.
set_target_properties(ulna_static PROPERTIES INTERFACE_LINK_LIBRARIES "pthread;m")
install(PACKAGE_INFO ulna EXPORT ulna LICENSE MIT DEFAULT_TARGETS ulna
        VERSION ${PROJECT_VERSION} COMPAT_VERSION ${PROJECT_VERSION_MAJOR})

file(RELATIVE_PATH headers_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ulna.pc.in ulna.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ulna.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The Ulna project")
  string(JOIN "\n" CPACK_PACKAGE_DESCRIPTION
         "Ulna runs TFLite and ONNX models on processors and OpenCL devices."
         "This package has the library, its headers and the ulna program.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "graphviz, ocl-icd-libopencl1, opencl-icd")
  include(CPack)
endif()
