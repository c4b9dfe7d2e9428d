cmake_minimum_required(VERSION 3.25)

file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)
project(aeron_connector VERSION ${version} LANGUAGES C
        DESCRIPTION "Aeron sources and sinks for any event engine, behind a C ABI")

option(AERON_CONNECTOR_ARCHIVE "Support Aeron Archive. Without it, the library refuses the modes that need one" ON)
option(AERON_CONNECTOR_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})

include(cmake/library.cmake)
include(cmake/install.cmake)
if(PROJECT_IS_TOP_LEVEL)
    include(cmake/packages.cmake)
endif()
if(AERON_CONNECTOR_TESTS)
    enable_language(CXX)
    enable_testing()
    add_subdirectory(c-tests)
endif()
