sluice_add_tests(filter_tests SOURCES bloom_test.cc LIBRARIES sluice_filter)
