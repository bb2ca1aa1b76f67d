if(TARGET sluice-cli)
  set(checks completion)
  # An instrumented library is not one to install.
  if(SLUICE_INSTALL AND NOT SLUICE_SANITIZE)
    list(APPEND checks exports find_package pkg_config man_page service)
  endif()
  sluice_add_script_tests(Package check CHECKS ${checks} ARGUMENTS ${PROJECT_BINARY_DIR})
  if(TARGET sluice-man)
    add_dependencies(Package_programs sluice-man)
  endif()
endif()

# Any output fails these.
foreach(library sluice_shared sluice)
  add_executable(${library}_guest guest.c)
  target_link_libraries(${library}_guest PRIVATE ${library} c_test_support ${CMAKE_DL_LIBS})
  set_target_properties(${library}_guest PROPERTIES LINKER_LANGUAGE CXX)
  add_test(NAME Package.leaves_its_host_alone/${library} COMMAND ${library}_guest)
  set_tests_properties(Package.leaves_its_host_alone/${library}
    PROPERTIES FAIL_REGULAR_EXPRESSION "." TIMEOUT 600)
endforeach()
