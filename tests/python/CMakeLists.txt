if(NOT TARGET _native OR NOT TARGET sluice-cli)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
foreach(part appending reading processes notebook recipes)
  add_test(NAME Python.${part}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${part} ${Python_EXECUTABLE} ${PROJECT_BINARY_DIR})
  set_tests_properties(Python.${part} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 5)
endforeach()
add_custom_target(Python_programs ALL)
add_dependencies(Python_programs _native sluice-cli)
