pkg_check_modules(codecs REQUIRED IMPORTED_TARGET liblz4 libzstd)

add_library(sluice STATIC
  api/batch.cc
  api/engine.cc
  api/expression.cc
  api/producer.cc
  api/reader.cc
  api/record.cc
  api/stream.cc
  core.cc
  errors.cc
  format/codec.cc
  format/config_format.cc
  format/record_format.cc
  format/run_encoder.cc
  format/run_format.cc
  format/segment_header.cc
  log/file_window.cc
  log/files.cc
  log/partition_log.cc
  log/record_count.cc
  log/scanner.cc
  log/segment.cc
  log/segment_file.cc
  log/state_file.cc
  log/stream_context.cc
  log/stream_directory.cc
  log/stream_log.cc
  log/verifier.cc
  log/writer_lock.cc
  maintain/caretaker.cc
  maintain/retention.cc
  maintain/rewrite_job.cc
  maintain/segment_builder.cc
  maintain/sweep.cc
  read/condition.cc
  read/decoder.cc
  read/planner.cc
  read/replay.cc
  write/append.cc
  write/batch_data.cc
  write/partition_writer.cc
  write/publisher.cc
  write/recovery.cc
  write/router.cc
  write/segment_upkeep.cc
  write/stream_writer.cc)
add_library(sluice::sluice ALIAS sluice)
target_include_directories(sluice PUBLIC include)
target_compile_features(sluice PUBLIC cxx_std_23)
target_link_libraries(sluice PRIVATE sluice_index sluice_expression PkgConfig::codecs)
add_subdirectory(consume)
target_compile_definitions(sluice PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
