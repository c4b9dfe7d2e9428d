# Aeron's jar. The library and the tool look for it in share/aeron-connector, beside their own lib or bin.

set(jar_dir "${PROJECT_BINARY_DIR}/share/aeron-connector")
if(AERON_CONNECTOR_JAR STREQUAL AUTO)
    set(fetch_options --optional)
    set(install_options OPTIONAL)
    install(CODE "if(NOT EXISTS [[${jar_dir}/aeron-all.jar]])
        message(WARNING [[Aeron's jar could not be fetched and is not installed, so an Archive will need AERON_JAR]])
    endif()")
endif()
add_custom_target(aeron_connector_jar ALL
    COMMAND "${PROJECT_SOURCE_DIR}/scripts/fetch-jar.sh" ${fetch_options} "${jar_dir}"
    BYPRODUCTS "${jar_dir}/aeron-all.jar"
    COMMENT "Fetching and checking Aeron's jar"
    USES_TERMINAL VERBATIM)
# Both may install packages, which two cannot do at once.
add_dependencies(aeron_connector_jar aeron_connector_cargo)
install(FILES "${jar_dir}/aeron-all.jar" DESTINATION share/aeron-connector ${install_options})
