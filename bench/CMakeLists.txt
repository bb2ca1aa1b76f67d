find_package(benchmark REQUIRED)
find_package(simdjson REQUIRED)

add_executable(sluice-bench
  append_bench.cc
  expression_bench.cc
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
