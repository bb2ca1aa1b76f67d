sluice_add_tests(engine_tests
  SOURCES api_test.cc clock_test.cc cost_test.cc deletions_test.cc encoding_test.cc
          growth_test.cc history_test.cc lifetime_test.cc limits_test.cc model.cc pacing_test.cc
          producer_test.cc property_test.cc pruning_test.cc read_cost_test.cc record_format_test.cc
          retention_test.cc rewrite_test.cc roll_test.cc seek_cost_test.cc settings_test.cc
          spill_test.cc steered_engine.cc stored_ids_test.cc
  LIBRARIES sluice_test_support sluice_index sluice_io)

sluice_add_tests(edit_tests
  SOURCES arrow_test.cc backup_test.cc condition_test.cc edit_model_test.cc erasure_test.cc
          guest_test.cc look_up_test.cc replica_test.cc scrub_test.cc steered_engine.cc
          truncation_test.cc
  LIBRARIES sluice_test_support sluice_index sluice_io)

sluice_add_tests(archive_tests SOURCES archive_copies_test.cc archive_stall_test.cc archive_test.cc
  LIBRARIES sluice_test_support sluice_io)

# A program of its own, since it replaces operator new.
sluice_add_tests(zero_copy_tests
  SOURCES allocation_failure_test.cc zero_copy_test.cc
  LIBRARIES counted_new sluice_test_support sluice_index)
