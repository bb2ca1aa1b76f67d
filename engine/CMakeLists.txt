find_package(simdjson REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET liblz4 libzstd)

add_library(sluice STATIC
  api/arrow.cc
  api/batch.cc
  api/engine.cc
  api/expression.cc
  api/fields.cc
  api/opener.cc
  api/producer.cc
  api/reader.cc
  api/record.cc
  api/replica.cc
  api/stream.cc
  archive/archive_calls.cc
  archive/archive_restore.cc
  archive/archive_work.cc
  archive/archiver.cc
  archive/catalog.cc
  archive/garbage.cc
  archive/holdings.cc
  archive/membership.cc
  archive/upload.cc
  arrow/column_builder.cc
  arrow/field_columns.cc
  arrow/table_reader.cc
  backup/backup.cc
  backup/manifest.cc
  backup/restore.cc
  backup/restored_directory.cc
  backup/saved_files.cc
  backup/segment_transfer.cc
  base/errors.cc
  base/file_window.cc
  directory/age_clock.cc
  directory/files.cc
  directory/layout.cc
  directory/replica_file.cc
  directory/segment_name.cc
  directory/state_file.cc
  directory/stream_context.cc
  directory/stream_directory.cc
  directory/writer_lock.cc
  format/chunk_indexer.cc
  format/codec.cc
  format/config_format.cc
  format/grouper.cc
  format/key_routes.cc
  format/parcel_format.cc
  format/producer_table.cc
  format/record_format.cc
  format/run_content.cc
  format/run_draft.cc
  format/run_encoder.cc
  format/run_format.cc
  format/run_indexer.cc
  format/run_sink.cc
  format/segment_header.cc
  format/stored_ids.cc
  guest/guest_appender.cc
  guest/guest_calls.cc
  guest/protocol.cc
  guest/reception.cc
  guest/visit.cc
  guest/writer_line.cc
  maintain/archive_policy.cc
  maintain/id_feed.cc
  maintain/key_spill.cc
  maintain/matches.cc
  maintain/merge_policy.cc
  maintain/retention.cc
  maintain/rewrite_job.cc
  maintain/segment_builder.cc
  maintain/segment_copy.cc
  maintain/stale_codec.cc
  maintain/sweep.cc
  maintain/truncation.cc
  partition/id_finder.cc
  partition/mark_rollback.cc
  partition/partition_log.cc
  partition/partition_log_loading.cc
  partition/producer_store.cc
  partition/record_count.cc
  partition/segment_list.cc
  partition/snapshot.cc
  partition/stream_info.cc
  partition/stream_log.cc
  partition/stream_survey.cc
  partition/verifier.cc
  read/condition.cc
  read/decoder.cc
  read/explain.cc
  read/filter_plan.cc
  read/look_up.cc
  read/merge.cc
  read/paced_queue.cc
  read/planner.cc
  read/replay.cc
  read/replay_reads.cc
  read/replay_windows.cc
  read/selected_page.cc
  remote/directory_store.cc
  remote/object_keys.cc
  remote/remote_files.cc
  remote/remote_object.cc
  remote/stores.cc
  remote/stub.cc
  replica/local_replica.cc
  replica/markers.cc
  replica/parcel_source.cc
  replica/segment_mender.cc
  segment/listing.cc
  segment/open_segment.cc
  segment/run_ids.cc
  segment/scanner.cc
  segment/segment.cc
  segment/segment_file.cc
  segment/segment_source.cc
  stream/caretaker.cc
  stream/caretaker_archive.cc
  stream/caretaker_requests.cc
  stream/core.cc
  stream/id_checker.cc
  stream/key_searcher.cc
  stream/open_stream.cc
  stream/scrubber.cc
  stream/stream_writer.cc
  write/active_segment.cc
  write/append.cc
  write/batch_data.cc
  write/commit_queue.cc
  write/condition_checker.cc
  write/encoder_pool.cc
  write/key_table.cc
  write/partition_writer.cc
  write/partition_writer_replica.cc
  write/progress_publisher.cc
  write/recovery.cc
  write/router.cc
  write/run_builder.cc
  write/segment_space.cc
  write/shared_flusher.cc)
add_library(sluice::sluice ALIAS sluice)
add_library(sluice::static ALIAS sluice)
set(public_headers $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(sluice PUBLIC ${public_headers})
target_compile_features(sluice PUBLIC cxx_std_23)
set(dependencies sluice_index sluice_expression PkgConfig::codecs simdjson::simdjson)
target_link_libraries(sluice PRIVATE "$<BUILD_INTERFACE:${dependencies}>")
add_subdirectory(consume)
target_compile_definitions(sluice PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")

# The C API, on the public C++ headers alone.
add_library(sluice_c_api OBJECT
  c/admin.cc
  c/arrow.cc
  c/boundary.cc
  c/consumer.cc
  c/copier.cc
  c/engine.cc
  c/producer.cc
  c/reader.cc
  c/slice.cc
  c/stream.cc
  c/survey.cc)
target_include_directories(sluice_c_api PRIVATE include ${PROJECT_SOURCE_DIR})
target_compile_definitions(sluice_c_api PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")

# Both libraries hold every layer, so that each is one file to install and link.
set(layers sluice_io sluice_filter sluice_expression sluice_index sluice_c_api)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE layer_objects)
target_sources(sluice PRIVATE ${layer_objects})

add_library(sluice_shared SHARED $<TARGET_OBJECTS:sluice> ${layer_objects})
target_include_directories(sluice_shared INTERFACE ${public_headers})
target_compile_features(sluice_shared INTERFACE cxx_std_23)
target_link_libraries(sluice_shared PRIVATE ${dependencies})
configure_file(exports.map.in exports.map @ONLY)
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
# nodelete: a thread that closes an engine may still be in this code when its host calls dlclose.
target_link_options(sluice_shared PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(sluice_shared PROPERTIES
  OUTPUT_NAME sluice
  VERSION ${PROJECT_VERSION}
  SOVERSION 0
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${exports})
if(NOT PROJECT_IS_TOP_LEVEL AND NOT SLUICE_INSTALL)
  set_target_properties(sluice_shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# The shared library, for a host that is not to be compiled as C++23.
add_library(sluice_c INTERFACE)
add_library(sluice::c ALIAS sluice_c)
target_include_directories(sluice_c INTERFACE ${public_headers})
target_link_libraries(sluice_c INTERFACE $<LINK_ONLY:sluice_shared>)

add_subdirectory(s3)
add_subdirectory(cluster)
