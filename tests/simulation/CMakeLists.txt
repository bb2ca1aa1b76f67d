add_library(sluice_simulation STATIC
  edit_schedule.cc
  ledger.cc
  schedule.cc
  simulated_disk.cc
  simulated_file.cc
  simulated_runtime.cc
  simulated_store.cc
  witness.cc)
target_link_libraries(sluice_simulation PUBLIC sluice_test_support sluice_index)

# Long enough for SLUICE_SCHEDULES=100000.
sluice_add_tests(simulation_tests
  SOURCES cluster_clients.cc cluster_schedule.cc every_step_test.cc simulated_cluster.cc
          simulation_test.cc
  LIBRARIES sluice_simulation sluice::cluster TIMEOUT_SECONDS 3600)
