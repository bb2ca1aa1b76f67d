add_library(sluice_fault_support STATIC child.cc confinement.cc numbered.cc stored_chunks.cc)
target_link_libraries(sluice_fault_support PUBLIC sluice_test_support sluice_index)

add_executable(fault_actor actor.cc)
target_link_libraries(fault_actor PRIVATE sluice_fault_support)

sluice_add_tests(fault_tests
  SOURCES bad_block_test.cc damage_test.cc flip_test.cc full_disk_test.cc host_test.cc
          late_reader_test.cc process_test.cc race_test.cc stalled_disk_test.cc
          trim_full_disk_test.cc
  LIBRARIES sluice_fault_support)
target_compile_definitions(fault_tests PRIVATE SLUICE_ACTOR_PATH="$<TARGET_FILE:fault_actor>")
add_dependencies(fault_tests fault_actor)
