find_package(GTest REQUIRED)
include(GoogleTest)

if(SLUICE_SANITIZE)
  add_compile_definitions(SLUICE_SANITIZED)
endif()

# Adds a GoogleTest program: sluice_add_tests(NAME SOURCES file... LIBRARIES target...)
function(sluice_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT_SECONDS" "SOURCES;LIBRARIES")
  if(NOT arg_TIMEOUT_SECONDS)
    set(arg_TIMEOUT_SECONDS 600)
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Optimizing test bodies further costs more build time than it saves in run time.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-Og>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT ${arg_TIMEOUT_SECONDS})
endfunction()

# Adds a test for each check, which runs `script check argument...`:
# sluice_add_script_tests(SUITE script CHECKS check... ARGUMENTS argument...)
function(sluice_add_script_tests suite script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "CHECKS;ARGUMENTS")
  foreach(check IN LISTS arg_CHECKS)
    add_test(NAME ${suite}.${check}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${check} ${arg_ARGUMENTS})
    set_tests_properties(${suite}.${check} PROPERTIES TIMEOUT 600)
  endforeach()
endfunction()

set(areas support io filter index engine faults consumers simulation tools fuzz
          serve c_api compatibility examples package)
if(SLUICE_SANITIZE STREQUAL "thread")
  list(REMOVE_ITEM areas index simulation fuzz)  # These run on one thread.
endif()
foreach(area IN LISTS areas)
  add_subdirectory(${area})
endforeach()
