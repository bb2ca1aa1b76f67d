add_library(c_test_support STATIC support.c)
target_include_directories(c_test_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/engine/include)
target_compile_definitions(c_test_support PUBLIC _GNU_SOURCE)
target_compile_options(c_test_support PUBLIC -O0)
target_link_libraries(c_test_support PUBLIC Threads::Threads)

set(sources boundary_test.c consumer_test.c edit_test.c producer_test.c reader_test.c
            refusal_test.c stream_test.c survey_test.c upkeep_test.c)
add_executable(c_api_tests main.c ${sources})
target_link_libraries(c_api_tests PRIVATE c_test_support sluice::c)

# One test for each TEST(name).
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  file(STRINGS ${source} lines REGEX "^TEST\\(")
  list(TRANSFORM lines REPLACE "^TEST\\(([a-z0-9_]+)\\).*" "\\1" OUTPUT_VARIABLE names)
  if(SLUICE_SANITIZE)  # Whose allocator ends the process instead.
    list(REMOVE_ITEM names running_out_of_memory_is_an_error)
  endif()
  foreach(name IN LISTS names)
    add_test(NAME CApi.${name} COMMAND c_api_tests ${name})
    set_tests_properties(CApi.${name} PROPERTIES TIMEOUT 600)
  endforeach()
endforeach()
