# No sanitizer has a say in these.
if(NOT SLUICE_SANITIZE)
  foreach(check passes_the_project refuses_an_include_from_above refuses_an_include_from_beside
                keeps_hosts_to_the_public_headers sees_through_other_spellings
                refuses_an_undeclared_folder refuses_a_folder_listed_twice fails_the_build)
    add_test(NAME Layers.${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${check})
    set_tests_properties(Layers.${check} PROPERTIES TIMEOUT 600)
  endforeach()
endif()
