# What `cpack` makes: a tarball and a Debian package.

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME aeron-connector)
set(CPACK_PACKAGE_CONTACT "The aeron-connector project")
set(CPACK_PACKAGE_DESCRIPTION "The shared library, its C and C++ headers, the aconn tool, and Aeron's Archive with units that run it.")
set(CPACK_SYSTEM_NAME "linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "default-jre-headless | java17-runtime-headless")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Also makes the package run ldconfig.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
