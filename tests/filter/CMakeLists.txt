sluice_add_tests(filter_tests SOURCES bloom_test.cc LIBRARIES sluice_index)

find_package(SQLite3 REQUIRED)
sluice_add_tests(expression_tests
  SOURCES expression_test.cc expression_allocation_test.cc expression_sqlite_test.cc
  LIBRARIES counted_new sluice_expression SQLite::SQLite3 Threads::Threads)
