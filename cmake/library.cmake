# Builds the library and the tool through cargo, as aeron_connector::aeron_connector and aeron_connector::aconn.

if(DEFINED ENV{CARGO_TARGET_DIR})
    set(default_target_dir "$ENV{CARGO_TARGET_DIR}")
elseif(PROJECT_IS_TOP_LEVEL)
    set(default_target_dir "${PROJECT_SOURCE_DIR}/target")
else()
    set(default_target_dir "${PROJECT_BINARY_DIR}/cargo")
endif()
set(AERON_CONNECTOR_CARGO_DIR "${default_target_dir}" CACHE PATH "Cargo's target directory")
cmake_path(ABSOLUTE_PATH AERON_CONNECTOR_CARGO_DIR BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE cargo_dir)

set(soname libaeron_connector.so.1)
set(library "${PROJECT_BINARY_DIR}/lib/${soname}")
set(linker_name "${PROJECT_BINARY_DIR}/lib/libaeron_connector.so")
set(tool "${PROJECT_BINARY_DIR}/bin/aconn")
set(cargo_arguments "")
if(NOT AERON_CONNECTOR_ARCHIVE)
    set(cargo_arguments --no-default-features)
endif()

# Cargo decides what is out of date. Its outputs are copied, because other builds may share its directory.
# Make's job server is closed to custom commands, so cargo must not hear of it.
add_custom_target(aeron_connector_cargo ALL
    COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS --unset=MFLAGS "CARGO_TARGET_DIR=${cargo_dir}"
            "${PROJECT_SOURCE_DIR}/scripts/build.sh" ${cargo_arguments}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_dir}/release/libaeron_connector.so" "${library}"
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_dir}/release/aconn" "${tool}"
    COMMAND "${CMAKE_COMMAND}" -E create_symlink ${soname} "${linker_name}"
    BYPRODUCTS "${library}" "${tool}"
    COMMENT "Building aeron-connector with cargo"
    USES_TERMINAL VERBATIM)

add_library(aeron_connector::aeron_connector SHARED IMPORTED GLOBAL)
set_target_properties(aeron_connector::aeron_connector PROPERTIES
    IMPORTED_LOCATION "${library}"
    IMPORTED_SONAME ${soname}
    INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/include")
add_dependencies(aeron_connector::aeron_connector aeron_connector_cargo)

add_executable(aeron_connector::aconn IMPORTED GLOBAL)
set_target_properties(aeron_connector::aconn PROPERTIES IMPORTED_LOCATION "${tool}")
add_dependencies(aeron_connector::aconn aeron_connector_cargo)
