#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "tests/c_api/test.h"

TEST(an_engine_takes_its_options_and_says_what_it_chose) {
  const int32_t cpus[] = {sched_getcpu(), 1023};
  sluice_engine* engine = NULL;
  OK(sluice_engine_start(SIZED(sluice_engine_options, .cpus = cpus, .cpu_count = 2,
                               .io_backend = SLUICE_BACKEND_POSIX, .cache_bytes = SLUICE_NONE),
                         &engine));
  sluice_engine_info* info = NULL;
  OK(sluice_engine_describe(engine, &info));
  sluice_engine_free(engine);
  CHECK(info->io_backend == SLUICE_BACKEND_POSIX && strlen(info->simd) > 0);
  CHECK(info->cpu_count == 2 && info->cpus[0] == cpus[0]);
  CHECK(info->notice_count == 1 && strstr(info->notices[0], "is not pinned") != NULL);
  sluice_engine_info_free(info);

  FAILS(SLUICE_INVALID_ARGUMENT, "flush_interval",
        sluice_engine_start(SIZED(sluice_engine_options, .flush_interval_ms = INT64_MAX), &engine));
  FAILS(SLUICE_INVALID_ARGUMENT, "rewrite_bytes_per_second",
        sluice_engine_start(SIZED(sluice_engine_options, .rewrite_bytes_per_second = UINT64_MAX),
                            &engine));
  CHECK(engine == NULL);
}

TEST(a_config_of_zeros_has_the_defaults_that_the_header_states) {
  sluice_stream_info* info = NULL;
  OK(sluice_stream_describe(test_stream, &info));
  const sluice_stream_config* config = info->config;
  CHECK(config->flags == 0 && config->partitions == 1 && config->binding_key_count == 0);
  CHECK(config->durability == SLUICE_DURABILITY_SYNC);
  CHECK(config->compression == SLUICE_COMPRESSION_NONE);
  CHECK(config->segment_bytes == 256 << 20 && config->max_record_bytes == 1 << 20);
  CHECK(config->max_age_ns == 0 && config->max_bytes == 0 && config->metadata_count == 0);
  CHECK(config->tombstone_grace_ns == INT64_C(86400000000000));
  sluice_stream_info_free(info);
}

TEST(a_config_is_kept_whole_and_a_copy_of_it_can_be_altered) {
  const sluice_bytes keys[] = {text("a"), text("b")};
  const sluice_metadata notes[] = {{text("owner"), {"x\0y", 3}}};
  sluice_stream* stream = NULL;
  OK(sluice_stream_create(
      test_engine, "other",
      SIZED(sluice_stream_config, .flags = SLUICE_STREAM_COMPACT | SLUICE_STREAM_NO_REGROUP,
            .durability = SLUICE_DURABILITY_WRITTEN, .compression = SLUICE_COMPRESSION_ZSTD,
            .binding_keys = keys, .binding_key_count = 2, .segment_bytes = 8192,
            .max_record_bytes = 100, .max_age_ns = 7000000000000, .max_bytes = 65536,
            .tombstone_grace_ns = SLUICE_NONE, .metadata = notes, .metadata_count = 1),
      &stream));
  sluice_stream_info* info = NULL;
  OK(sluice_stream_describe(stream, &info));
  sluice_stream_config changed = *info->config;
  changed.max_record_bytes = 200;
  FAILS(SLUICE_INVALID_ARGUMENT, "struct_size", sluice_stream_alter(stream, &changed));
  changed.struct_size = sizeof changed;
  OK(sluice_stream_alter(stream, &changed));
  const uint64_t id = info->id;
  sluice_stream_info_free(info);
  sluice_stream_free(stream);

  OK(sluice_stream_open(test_engine, "other", SLUICE_OPEN_READ_ONLY, &stream));
  OK(sluice_stream_describe(stream, &info));
  const sluice_stream_config* config = info->config;
  CHECK(info->id == id && info->partition_count == 2 && config->partitions == 2);
  CHECK(config->flags == (SLUICE_STREAM_COMPACT | SLUICE_STREAM_NO_REGROUP));
  CHECK(config->durability == SLUICE_DURABILITY_WRITTEN);
  CHECK(config->compression == SLUICE_COMPRESSION_ZSTD);
  CHECK(config->binding_key_count == 2 && same(config->binding_keys[1], "b"));
  CHECK(config->segment_bytes == 8192 && config->max_record_bytes == 200);
  CHECK(config->max_age_ns == 7000000000000 && config->max_bytes == 65536);
  CHECK(config->tombstone_grace_ns == SLUICE_NONE);
  CHECK(config->metadata_count == 1 && same(config->metadata[0].name, "owner"));
  CHECK(config->metadata[0].value.size == 3 && config->metadata[0].value.data[2] == 'y');
  sluice_stream_info_free(info);

  uint32_t partition = 0;
  OK(sluice_stream_route(stream, "b", 1, &partition));
  CHECK(partition == 1);
  FAILS(SLUICE_INVALID_ARGUMENT, "binding", sluice_stream_route(stream, "c", 1, &partition));
  FAILS(SLUICE_READ_ONLY, "read-only", sluice_stream_apply_retention(stream));
  sluice_stream_free(stream);
}

TEST(a_stream_has_one_writer_until_it_is_closed) {
  sluice_stream* second = test_stream;
  FAILS(SLUICE_ALREADY_EXISTS, "stream",
        sluice_stream_create(test_engine, "stream", NULL, &second));
  CHECK(second == NULL);
  FAILS(SLUICE_IN_USE, "stream", sluice_stream_open(test_engine, "stream", 0, &second));
  FAILS(SLUICE_IN_USE, "stream", sluice_stream_remove(test_engine, "stream"));
  OK(sluice_stream_close(test_stream));
  FAILS(SLUICE_CLOSED, "closed", sluice_stream_trim(test_stream, 0, 0));
  OK(sluice_stream_remove(test_engine, "stream"));
  FAILS(SLUICE_NOT_FOUND, "stream", sluice_stream_open(test_engine, "stream", 0, &second));
}

TEST(a_missing_stream_is_created_and_an_existing_one_keeps_its_config) {
  for (uint32_t partitions = 2; partitions <= 3; ++partitions) {
    sluice_stream* stream = NULL;
    sluice_stream_info* info = NULL;
    OK(sluice_stream_open_or_create(
        test_engine, "either", SIZED(sluice_stream_config, .partitions = partitions), &stream));
    OK(sluice_stream_describe(stream, &info));
    CHECK(info->partition_count == 2);
    sluice_stream_info_free(info);
    sluice_stream_free(stream);
  }
}

TEST(an_error_keeps_its_errno_and_escapes_the_callers_text) {
  char path[400] = "\033[2J";
  memset(path + 4, 'x', 300);
  sluice_stream* stream = NULL;
  sluice_error* error = sluice_stream_create(test_engine, path, NULL, &stream);
  CHECK(error != NULL && error->system_error == ENAMETOOLONG);
  FAILS(SLUICE_LIMIT_EXCEEDED, "\\x1b[2J", error);
}

TEST(trimming_and_compacting_show_in_the_description) {
  sluice_stream* stream = NULL;
  OK(sluice_stream_create(test_engine, "compacted",
                          SIZED(sluice_stream_config, .flags = SLUICE_STREAM_COMPACT), &stream));
  append_letters(stream, "xabacb");
  OK(sluice_stream_trim(stream, 0, 1));
  uint64_t dropped = 0;
  OK(sluice_stream_compact(stream, &dropped));
  CHECK(dropped == 2);
  OK(sluice_stream_compact(stream, NULL));
  OK(sluice_stream_apply_retention(stream));
  CHECK_TEXT(read_letters(stream, NULL), "acb");
  sluice_stream_free(stream);

  CHECK(unlink("compacted/state") == 0);
  OK(sluice_stream_open(test_engine, "compacted", 0, &stream));
  OK(sluice_stream_trim(stream, 0, 2));
  sluice_stream_info* info = NULL;
  OK(sluice_stream_describe(stream, &info));
  sluice_stream_free(stream);
  const sluice_partition_info* part = &info->partitions[0];
  CHECK(part->first_offset == 2 && part->next_offset == 6 && part->records == 3);
  CHECK(part->bytes > 0 && part->segments > 0);
  bool told = false;
  for (size_t line = 0; line < info->notice_count; ++line) {
    told = told || strstr(info->notices[line], "/state") != NULL;
  }
  CHECK(told);
  sluice_stream_info_free(info);
}

static void* close_in_a_moment(void* stream) {
  usleep(300000);
  sluice_stream_free(stream);
  return NULL;
}

TEST(a_writer_waits_for_one_that_opened_the_stream_briefly) {
  sluice_stream* first = NULL;
  sluice_stream* second = NULL;
  OK(sluice_stream_create(test_engine, "shared", NULL, &first));
  FAILS(SLUICE_IN_USE, "", sluice_stream_open(test_engine, "shared", 0, &second));
  sluice_stream_free(first);

  OK(sluice_stream_open(test_engine, "shared", SLUICE_OPEN_BRIEFLY, &first));
  pthread_t closer;
  CHECK(pthread_create(&closer, NULL, close_in_a_moment, first) == 0);
  OK(sluice_stream_open(test_engine, "shared", 0, &second));
  CHECK(pthread_join(closer, NULL) == 0);
  sluice_stream_free(second);
}

static int open_descriptors(void) {
  int count = 0;
  for (int number = 0; number < 4096; ++number) count += fcntl(number, F_GETFD) >= 0;
  return count;
}

TEST(an_engine_keeps_within_its_descriptor_limit) {
  enum { kLimit = 64, kPartitions = 200 };
  const int32_t cpu = sched_getcpu();
  sluice_engine* engine = NULL;
  OK(sluice_engine_start(
      SIZED(sluice_engine_options, .cpus = &cpu, .cpu_count = 1, .descriptor_limit = kLimit),
      &engine));
  const int before = open_descriptors();
  sluice_stream* stream = NULL;
  OK(sluice_stream_create(engine, "wide",
                          SIZED(sluice_stream_config, .partitions = kPartitions,
                                .durability = SLUICE_DURABILITY_WRITTEN),
                          &stream));
  sluice_batch* batch = batch_of("");
  for (uint32_t partition = 0; partition < kPartitions; ++partition) {
    OK(sluice_batch_add(batch, SIZED(sluice_record, .body = text("a"), .partition = partition,
                                     .flags = SLUICE_RECORD_HAS_PARTITION)));
  }
  sluice_producer* producer = NULL;
  OK(sluice_producer_new(stream, NULL, &producer));
  OK(sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL));
  CHECK(strlen(read_letters(stream, NULL)) == kPartitions);
  CHECK(open_descriptors() - before <= kLimit);
  sluice_producer_free(producer);
  sluice_batch_free(batch);
  sluice_stream_free(stream);
  sluice_engine_free(engine);
}
