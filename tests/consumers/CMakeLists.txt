sluice_add_tests(consumer_tests
  SOURCES copy_test.cc group_test.cc position_test.cc quarantine_test.cc
  LIBRARIES sluice_test_support)
