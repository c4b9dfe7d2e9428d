# What `cmake --install` lays out. The tree can be moved: nothing in it names the prefix.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/aeron_connector")

configure_package_config_file(cmake/aeron_connector-config.cmake.in aeron_connector-config.cmake
    INSTALL_DESTINATION "${config_dir}"
    PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_BINDIR)
write_basic_package_version_file(aeron_connector-config-version.cmake COMPATIBILITY SameMajorVersion)

file(RELATIVE_PATH include_from_pkgconfig "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/aeron_connector.pc.in aeron_connector.pc @ONLY)

install(PROGRAMS "${library}" TYPE LIB)
install(FILES "${linker_name}" TYPE LIB)
install(PROGRAMS "${tool}" TYPE BIN)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES "${PROJECT_BINARY_DIR}/aeron_connector-config.cmake"
              "${PROJECT_BINARY_DIR}/aeron_connector-config-version.cmake" DESTINATION "${config_dir}")
install(FILES "${PROJECT_BINARY_DIR}/aeron_connector.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES LICENSE-MIT LICENSE-APACHE NOTICE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/aeron-connector")
install(DIRECTORY schema deploy/grafana deploy/prometheus DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/aeron-connector")
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system FILES_MATCHING PATTERN "*.service")
install(FILES deploy/systemd/aeron-connector.conf DESTINATION lib/sysusers.d)
