find_package(benchmark REQUIRED)
find_package(simdjson REQUIRED)

add_executable(sluice-bench
  append_bench.cc
  expression_bench.cc
  json_bench.cc
  main.cc
  probe_bench.cc
  replay_bench.cc
  run_bench.cc
  workload.cc)
target_link_libraries(sluice-bench PRIVATE
  sluice::sluice sluice_expression sluice_index benchmark::benchmark simdjson::simdjson)

# A sanitizer brings its own allocator.
if(NOT SLUICE_SANITIZE)
  find_package(mimalloc REQUIRED)
  target_link_libraries(sluice-bench PRIVATE mimalloc)
endif()

# Input for the measuring scripts.
add_executable(sluice-records generate_records.cc)

# Traffic for them that the command does not make.
add_executable(sluice-trickle trickle.cc)
add_executable(sluice-confirm-times confirm_times.cc)
target_link_libraries(sluice-confirm-times PRIVATE sluice::s3)

# For LD_PRELOAD, so that bench/cluster can count flushes by their time.
add_library(sluice-slow-flush MODULE slow_flush.cc)
set_target_properties(sluice-slow-flush PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

find_package(SQLite3 REQUIRED)
add_executable(sluice-event-store event_store.cc)
target_link_libraries(sluice-event-store PRIVATE SQLite::SQLite3)

find_library(CSV_LIBRARY csv REQUIRED)
add_executable(sluice-export-rates export_rates.cc)
target_link_libraries(sluice-export-rates PRIVATE ${CSV_LIBRARY})

foreach(program sluice-trickle sluice-confirm-times sluice-event-store sluice-export-rates)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${program} PRIVATE sluice::sluice)
endforeach()

# A peer for bench/peers.
pkg_check_modules(rocksdb QUIET IMPORTED_TARGET rocksdb)
if(rocksdb_FOUND)
  add_executable(sluice-rocksdb-log rocksdb_log.cc)
  target_link_libraries(sluice-rocksdb-log PRIVATE PkgConfig::rocksdb Threads::Threads)
endif()
