sluice_add_tests(io_tests SOURCES io_test.cc process_limits_test.cc short_bytes_test.cc watch_test.cc
  LIBRARIES sluice_io sluice_fault_support)
