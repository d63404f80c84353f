# The installed tree names no absolute path, so it can be moved.
include(CMakePackageConfigHelpers)

# The command finds the libraries in its own folder, so bin/ holds only a link to it.
install(TARGETS kiln ggml-kiln-preload DESTINATION lib/ggml-kiln)
install(FILES ${jansson_copy} DESTINATION lib/ggml-kiln)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/links)
file(CREATE_LINK ../lib/ggml-kiln/kiln ${CMAKE_BINARY_DIR}/links/kiln SYMBOLIC)
install(DIRECTORY ${CMAKE_BINARY_DIR}/links/ DESTINATION bin)

set_target_properties(ggml-kiln PROPERTIES EXPORT_NAME shared)
set_target_properties(ggml-kiln-static PROPERTIES EXPORT_NAME static)
install(TARGETS ggml-kiln ggml-kiln-static EXPORT ggml-kiln-targets DESTINATION lib/ggml-kiln
    INCLUDES DESTINATION include)
install(FILES include/ggml-kiln.h DESTINATION include)

install(EXPORT ggml-kiln-targets NAMESPACE ggml-kiln:: DESTINATION lib/cmake/ggml-kiln)
write_basic_package_version_file(ggml-kiln-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/ggml-kiln-config.cmake ${CMAKE_BINARY_DIR}/ggml-kiln-config-version.cmake
    DESTINATION lib/cmake/ggml-kiln)
configure_file(cmake/ggml-kiln.pc.in ggml-kiln.pc @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/ggml-kiln.pc DESTINATION lib/pkgconfig)

install(FILES ${CMAKE_BINARY_DIR}/kiln.1 DESTINATION share/man/man1)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/ggml-kiln)
install(DIRECTORY docs DESTINATION share/doc/ggml-kiln)
