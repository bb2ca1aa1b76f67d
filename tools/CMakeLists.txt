find_package(CLI11 REQUIRED)
find_package(date REQUIRED)
find_package(fmt REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

# Everything but the command line and the commands, so that tests can link it.
add_library(sluice-cli-support STATIC
  commands/config_changes.cc
  commands/stream_access.cc
  commands/table.cc
  common/console.cc
  common/output.cc
  common/quantities.cc
  common/stop.cc
  common/text.cc
  ingest/batch_writer.cc
  ingest/confirmations.cc
  ingest/ingester.cc
  ingest/look_ahead.cc
  ingest/prefix_check.cc
  ingest/rejects_file.cc
  ingest/spool.cc
  input/calendar_pattern.cc
  input/calendar_time.cc
  input/decoding.cc
  input/envelope.cc
  input/field_extractor.cc
  input/file_source.cc
  input/input_buffer.cc
  input/json_parser.cc
  input/json_rewrite.cc
  input/json_splitter.cc
  input/line_splitter.cc
  input/time_parser.cc
  input/value_scanner.cc)
target_include_directories(sluice-cli-support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sluice-cli-support
  PUBLIC sluice::sluice fmt::fmt
  PRIVATE date::date simdjson::simdjson ZLIB::ZLIB PkgConfig::xxhash PkgConfig::zstd)

add_subdirectory(perf)
add_subdirectory(serve)

add_executable(sluice-cli
  command_line.cc
  commands/alter.cc
  commands/append.cc
  commands/compact.cc
  commands/consumer.cc
  commands/copy.cc
  commands/create.cc
  commands/delete.cc
  commands/filter_options.cc
  commands/info.cc
  commands/list.cc
  commands/read.cc
  commands/read_report.cc
  commands/record_printer.cc
  commands/remembered_fields.cc
  commands/trim.cc
  commands/verify.cc
  main.cc)
set_target_properties(sluice-cli PROPERTIES OUTPUT_NAME sluice)
target_link_libraries(sluice-cli PRIVATE sluice-cli-support sluice-perf sluice-server CLI11::CLI11)
# Runs once, and takes three times as long to compile when optimized.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0)

# A sanitizer brings its own allocator.
if(NOT SLUICE_SANITIZE)
  find_package(mimalloc REQUIRED)
  target_link_libraries(sluice-cli PRIVATE mimalloc)
endif()
