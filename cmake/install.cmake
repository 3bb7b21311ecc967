# What `cmake --install` writes: the program, the library, its headers, the licences and a CMake
# package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS pellucid_cli)
install(TARGETS pellucid_library EXPORT pellucid-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/pellucid TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/licenses TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pellucid)
set(version_file ${PROJECT_BINARY_DIR}/pellucid-config-version.cmake)
# Before 1.0 a minor release may change the API.
write_basic_package_version_file(${version_file} COMPATIBILITY SameMinorVersion)
install(EXPORT pellucid-targets NAMESPACE pellucid:: DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/pellucid-config.cmake ${version_file}
        DESTINATION ${package_folder})
