sluice_add_tests(io_tests SOURCES io_test.cc LIBRARIES sluice_io sluice_test_support)
