find_package(GTest REQUIRED)
include(GoogleTest)

if(SLUICE_SANITIZE)
  add_compile_definitions(SLUICE_SANITIZED)
endif()

# Optimizing test code further costs more build time than it saves in run time.
set(light_optimization $<$<CONFIG:Release>:-Og>)

# Adds a GoogleTest program: sluice_add_tests(NAME SOURCES file... LIBRARIES target...)
function(sluice_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT_SECONDS" "SOURCES;LIBRARIES")
  if(NOT arg_TIMEOUT_SECONDS)
    set(arg_TIMEOUT_SECONDS 600)
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE ${light_optimization})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
                       PROPERTIES TIMEOUT ${arg_TIMEOUT_SECONDS})
endfunction()

# Adds a test for each check, which runs `script check argument...`:
# sluice_add_script_tests(SUITE script CHECKS check... ARGUMENTS argument...)
function(sluice_add_script_tests suite script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "CHECKS;ARGUMENTS")
  foreach(check IN LISTS arg_CHECKS)
    add_test(NAME ${suite}.${check}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${check} ${arg_ARGUMENTS})
    # These are the longest. With a cost they start first, and none is left to run alone at the end.
    set_tests_properties(${suite}.${check} PROPERTIES TIMEOUT 600 COST 10)
  endforeach()
  # So that building this folder alone, as tests/area does, builds the command that they run.
  if(TARGET sluice-cli AND NOT TARGET ${suite}_programs)
    add_custom_target(${suite}_programs ALL)
    add_dependencies(${suite}_programs sluice-cli)
  endif()
endfunction()

# The heavy tests spend their time in these two, whose libraries are fully optimized.
add_subdirectory(support)
if(NOT SLUICE_SANITIZE STREQUAL "thread")  # It runs on one thread.
  add_subdirectory(simulation)
endif()

add_compile_options(${light_optimization})
set(areas io filter index engine faults consumers tools fuzz serve c_api compatibility examples
          python package layers s3 cluster)
if(SLUICE_SANITIZE STREQUAL "thread")
  list(REMOVE_ITEM areas index fuzz)  # So do these.
endif()
foreach(area IN LISTS areas)
  add_subdirectory(${area})
endforeach()
