# Each test is named GROUP.WHAT, and has its group as a label.

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(examples "${PROJECT_SOURCE_DIR}/examples")
find_package(Threads REQUIRED)
add_compile_options(-g -Wall -Wextra -Wpedantic -Wshadow -Werror)
add_compile_definitions("LIBRARY_PATH=\"${library}\"" "PACKAGE_VERSION=\"${PROJECT_VERSION}\"")
include_directories(support "${examples}/c/demo" "${PROJECT_SOURCE_DIR}/include")
link_libraries(Threads::Threads)

function(add_check group what)
    add_test(NAME ${group}.${what} COMMAND ${ARGN})
    set_tests_properties(${group}.${what} PROPERTIES LABELS ${group} TIMEOUT 900
        ENVIRONMENT "ASAN_OPTIONS=detect_leaks=1;UBSAN_OPTIONS=print_stacktrace=1")
endfunction()

add_library(plain INTERFACE)
add_library(asan INTERFACE)
target_compile_definitions(asan INTERFACE ADDRESS_SANITIZER)
target_compile_options(asan INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
target_link_options(asan INTERFACE -fsanitize=address,undefined)

set(suites arguments claims close create identity logging messages metrics process)
list(TRANSFORM suites REPLACE "(.+)" "api/\\1.c" OUTPUT_VARIABLE suite_files)

foreach(flavour plain asan)
    add_library(runner_${flavour} OBJECT support/check.c)
    target_link_libraries(runner_${flavour} PUBLIC ${flavour})
    add_library(suites_${flavour} OBJECT support/stream.c ${suite_files})
    target_link_libraries(suites_${flavour} PUBLIC ${flavour})

    add_executable(dlopen_${flavour} support/dlopen_host.c api/unload.c "${examples}/c/demo/library.c")
    target_link_libraries(dlopen_${flavour} PRIVATE runner_${flavour} suites_${flavour} ${CMAKE_DL_LIBS})
    add_executable(linked_${flavour} support/linked_host.c)
    target_link_libraries(linked_${flavour} PRIVATE
        runner_${flavour} suites_${flavour} aeron_connector::aeron_connector)
    foreach(suite IN LISTS suites)
        add_check(api ${suite}.dlopen.${flavour} dlopen_${flavour} ${suite}.c)
        add_check(api ${suite}.linked.${flavour} linked_${flavour} ${suite}.c)
    endforeach()
    add_check(api unload.dlopen.${flavour} dlopen_${flavour} unload.c)

    add_executable(wrapper_${flavour} cpp/wrapper.cpp)
    target_link_libraries(wrapper_${flavour} PRIVATE runner_${flavour} aeron_connector::aeron_connector)
    add_check(cpp wrapper.${flavour} wrapper_${flavour} wrapper.cpp)
endforeach()

add_executable(cpp20 cpp/ranges.cpp cpp/sends.cpp)
set_target_properties(cpp20 PROPERTIES CXX_STANDARD 20)
target_link_libraries(cpp20 PRIVATE runner_asan aeron_connector::aeron_connector)
add_check(cpp ranges cpp20 ranges.cpp)
add_check(cpp sends cpp20 sends.cpp)

add_executable(no_exceptions cpp/no_exceptions.cpp)
target_compile_options(no_exceptions PRIVATE -fno-exceptions -fno-rtti)
target_link_libraries(no_exceptions PRIVATE runner_plain aeron_connector::aeron_connector)
add_check(cpp no_exceptions no_exceptions no_exceptions.cpp)

set(abi_checks exports linkage headers layout v1_declarations)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(APPEND abi_checks baseline_cpu)
    add_check(abi without_avx qemu-x86_64 -cpu qemu64 $<TARGET_FILE:linked_plain> messages.c)
endif()
foreach(check IN LISTS abi_checks)
    add_check(abi ${check} "${CMAKE_CURRENT_SOURCE_DIR}/abi/check.sh" ${check} "${library}")
endforeach()
add_executable(v1_client abi/v1/client.c)
target_link_libraries(v1_client PRIVATE asan aeron_connector::aeron_connector)
add_check(abi v1_client v1_client)

foreach(language c cpp)
    add_executable(hello_${language} "${examples}/${language}/hello.${language}")
    target_link_libraries(hello_${language} PRIVATE aeron_connector::aeron_connector)
    add_check(example ${language} "${CMAKE_CURRENT_SOURCE_DIR}/support/expect_orders.sh"
              $<TARGET_FILE:hello_${language}>)
endforeach()

add_executable(sends_cpp "${examples}/cpp/sends.cpp")
target_compile_options(sends_cpp PRIVATE -fno-exceptions)
target_link_libraries(sends_cpp PRIVATE aeron_connector::aeron_connector)
add_check(example sends "${CMAKE_CURRENT_SOURCE_DIR}/support/expect_orders.sh" $<TARGET_FILE:sends_cpp>)

add_executable(epoll_loop "${examples}/c/epoll.c")
target_link_libraries(epoll_loop PRIVATE aeron_connector::aeron_connector)
add_check(example epoll "${CMAKE_CURRENT_SOURCE_DIR}/support/expect_orders.sh" $<TARGET_FILE:epoll_loop>)

# scripts/demo.sh compiles these itself. Here a warning in them is an error.
add_library(demo_sources OBJECT
    "${examples}/c/demo/live.c" "${examples}/c/demo/archive.c" "${examples}/c/demo/numbered.c"
    "${examples}/relay/relay.c" "${examples}/cluster/payer.c" "${examples}/sequencer/engine.c")

# The rest run scripts/build.sh with its defaults, or need CPack.
if(NOT PROJECT_IS_TOP_LEVEL OR NOT AERON_CONNECTOR_ARCHIVE)
    return()
endif()

add_executable(tokens cpp/tokens.cpp)
target_compile_definitions(tokens PRIVATE "ARCHIVE_SCRIPT=\"${PROJECT_SOURCE_DIR}/scripts/archive.sh\"")
target_link_libraries(tokens PRIVATE runner_asan aeron_connector::aeron_connector)
add_check(cpp tokens tokens tokens.cpp)

if(AERON_CONNECTOR_JAR)
    add_executable(embedded_archive cpp/embedded_archive.cpp)
    target_link_libraries(embedded_archive PRIVATE runner_asan aeron_connector::aeron_connector)
    add_check(cpp embedded_archive embedded_archive embedded_archive.cpp)
endif()

add_executable(cluster_log cpp/cluster_log.cpp)
target_compile_definitions(cluster_log PRIVATE "MEMBER_SCRIPT=\"${PROJECT_SOURCE_DIR}/tests/cluster/member.sh\"")
target_link_libraries(cluster_log PRIVATE runner_asan aeron_connector::aeron_connector)
add_check(cpp cluster_log cluster_log cluster_log.cpp)

set(demo "${CMAKE_COMMAND}" -E env "CARGO_TARGET_DIR=${cargo_dir}" "${PROJECT_SOURCE_DIR}/scripts/demo.sh")
add_check(demo live ${demo})
add_check(demo archive ${demo} archive)
add_check(demo relay ${demo} relay)
add_check(demo failover ${demo} failover)
add_check(demo cluster ${demo} cluster)
add_check(demo sequencer ${demo} sequencer)

foreach(check install_and_pack installed_and_moved tarball deb deb_in_throwaway_root fetch_content)
    add_check(package ${check} "${CMAKE_CURRENT_SOURCE_DIR}/package/check.sh" ${check}
              "${CMAKE_COMMAND}" "${CMAKE_CURRENT_BINARY_DIR}/package-output" "${cargo_dir}")
endforeach()

set_tests_properties(package.install_and_pack PROPERTIES FIXTURES_SETUP packages)
set_tests_properties(package.installed_and_moved package.tarball package.deb package.deb_in_throwaway_root
    PROPERTIES FIXTURES_REQUIRED packages)

# These share cargo's directory. They go first, so that the slow FetchContent build can follow them early.
set(cargo_users demo.live demo.archive demo.relay demo.failover demo.cluster demo.sequencer package.install_and_pack)
set_tests_properties(${cargo_users} PROPERTIES RESOURCE_LOCK cargo COST 2000)
set_tests_properties(package.fetch_content PROPERTIES DEPENDS "${cargo_users}" COST 1000)
