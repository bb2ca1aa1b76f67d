// Conditions, look-ups, truncation, erasure, backups, guests, copies and metrics.
#include <stddef.h>
#include <unistd.h>

#include "tests/c_api/test.h"

static int count_calls(void* calls, uint64_t bytes) {
  (void)bytes;
  return ++*(int*)calls > 0;
}

TEST(a_conflict_tells_the_actual_offset) {
  append_letters(test_stream, "ab");
  sluice_producer* producer = NULL;
  OK(sluice_producer_new(test_stream, NULL, &producer));
  sluice_batch* batch = batch_of("c");
  OK(sluice_batch_expect_next_offset(batch, 2));
  OK(sluice_batch_expect_key_at(batch, "b", 1, SLUICE_NO_OFFSET));
  sluice_error* error = sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL);
  CHECK(error && error->code == SLUICE_CONFLICT && error->condition == 1 &&
        error->actual_offset == 1);
  sluice_error_free(error);
  sluice_batch_free(batch);

  batch = batch_of("d");
  OK(sluice_batch_expect_key_at(batch, "b", 1, 1));
  OK(sluice_producer_prepare(producer, batch));
  append_and_free(test_stream, batch);
  CHECK_TEXT(read_letters(test_stream, NULL), "abd");
  sluice_producer_free(producer);
}

TEST(records_are_looked_up_and_read_backward) {
  append_letters(test_stream, "abac");
  sluice_slice* slice = NULL;
  OK(sluice_stream_get(test_stream, 0, 1, &slice));
  sluice_record_view record = {.struct_size = sizeof record};
  OK(sluice_slice_record(slice, 0, &record));
  CHECK(slice->record_count == 1 && same(record.body, "b"));
  sluice_slice_free(slice);
  OK(sluice_stream_newest(test_stream, "a", 1, &slice));
  OK(sluice_slice_record(slice, 0, &record));
  CHECK(slice->record_count == 1 && record.offset == 2);
  sluice_slice_free(slice);
  OK(sluice_stream_get(test_stream, 0, 4, &slice));
  CHECK(slice->record_count == 0);
  sluice_slice_free(slice);

  CHECK_TEXT(
      read_letters(test_stream, SIZED(sluice_reader_options,
                                      .flags = SLUICE_READ_REVERSE | SLUICE_READ_HAS_TO, .to = 3)),
      "aba");
  CHECK_TEXT(read_letters(test_stream,
                          SIZED(sluice_reader_options, .flags = SLUICE_READ_HAS_LAST, .last = 2)),
             "ac");
  sluice_reader* reader = NULL;
  FAILS(SLUICE_INVALID_ARGUMENT, "last",
        sluice_reader_new(test_stream, SIZED(sluice_reader_options, .last = 2), &reader));
}

TEST(a_partition_is_cut_erased_and_started_anew) {
  append_letters(test_stream, "abcde");
  OK(sluice_stream_truncate(test_stream, 0, 4));
  const sluice_bytes vowel = text("vowel");
  const sluice_reader_options* which =
      SIZED(sluice_reader_options, .any_tag = &vowel, .any_tag_count = 1);
  uint64_t records = 0;
  OK(sluice_stream_erase(test_stream, which, SLUICE_ERASE_DRY_RUN, NULL, NULL, &records));
  CHECK(records == 1);
  CHECK_TEXT(read_letters(test_stream, NULL), "abcd");
  OK(sluice_stream_erase(test_stream, which, 0, NULL, NULL, NULL));
  CHECK_TEXT(read_letters(test_stream, NULL), "bcd");

  OK(sluice_stream_trim(test_stream, 0, 4));
  OK(sluice_stream_start_at(test_stream, 0, 90));
  uint64_t first = 0;
  uint64_t next = 0;
  OK(sluice_stream_offsets(test_stream, 0, &first, &next));
  CHECK(first == 90 && next == 90);
}

TEST(a_backup_is_restored_verified_and_measured) {
  append_letters(test_stream, "abc");
  sluice_backup_totals totals = {.struct_size = sizeof totals};
  int calls = 0;
  OK(sluice_stream_backup(test_stream, "backup", 0, count_calls, &calls, &totals));
  CHECK(calls > 0 && totals.bytes > 0 && totals.copied_bytes == totals.bytes);
  OK(sluice_stream_restore(test_engine, "backup", "restored", NULL, NULL, NULL));
  sluice_stream* restored = NULL;
  OK(sluice_stream_open(test_engine, "restored", 0, &restored));
  CHECK_TEXT(read_letters(restored, NULL), "abc");

  sluice_verification* verification = NULL;
  OK(sluice_stream_verify(restored, NULL, NULL, &verification));
  CHECK(verification->records == 3 && verification->damage_count == 0);
  sluice_verification_free(verification);
  sluice_metrics* metrics = NULL;
  OK(sluice_stream_metrics(restored, &metrics));
  CHECK(metrics->partition_count == 1 && metrics->partitions[0]->records_out == 3);
  sluice_metrics_free(metrics);
  sluice_stream_free(restored);
}

static void count_copy(void* count, uint64_t id, const char* directory, int64_t written_ns,
                       int is_this_one) {
  CHECK(id != 0 && directory[0] == '/' && written_ns > 0);
  *(int*)count += is_this_one ? 10 : 1;
}

TEST(an_archive_is_filled_read_and_restored) {
  char url[4096] = "file://";
  CHECK(getcwd(url + strlen(url), sizeof url - strlen(url)) != NULL);
  const sluice_stream_config config = {
      .struct_size = sizeof config, .archive = {url, strlen(url)}, .local_max_age_ns = 1};
  OK(sluice_stream_alter(test_stream, &config));
  append_letters(test_stream, "abc");
  uint64_t uploaded_bytes = 0;
  OK(sluice_stream_archive(test_stream, 0, 0, NULL, NULL, &uploaded_bytes));
  OK(sluice_stream_restore_archive(test_engine, url, "from archive", 0, NULL, NULL, NULL));
  sluice_stream* restored = NULL;
  OK(sluice_stream_open(test_engine, "from archive", SLUICE_OPEN_READ_ONLY, &restored));
  CHECK_TEXT(read_letters(restored, NULL), "abc");

  sluice_stream_info* info = NULL;
  OK(sluice_stream_describe(restored, &info));
  CHECK(info->tiers[0].archived_offset == 3 && info->tiers[0].archived_bytes < uploaded_bytes);
  CHECK(info->config->archive.size == strlen(url) && info->config->local_max_age_ns == 1);
  sluice_stream_info_free(info);
  int copies = 0;
  OK(sluice_stream_archive_copies(restored, count_copy, &copies));
  CHECK(copies == 11);
  sluice_stream_free(restored);
}

static void note_change(void* removed, const char* directory, uint32_t change) {
  CHECK_TEXT(directory, "hosted");
  *(bool*)removed = change == SLUICE_GUEST_REMOVED;
}

TEST(a_guest_appends_to_and_removes_a_stream_that_has_a_writer) {
  bool removed = false;
  sluice_engine* host = NULL;
  OK(sluice_engine_start(SIZED(sluice_engine_options, .guest_rights = SLUICE_GUESTS_ALL,
                               .on_guest_change = note_change, .guest_context = &removed),
                         &host));
  sluice_stream* writer = NULL;
  sluice_stream* guest = NULL;
  OK(sluice_stream_open_with(host, "hosted", 0, SIZED(sluice_stream_config, .first_offset = 7),
                             &writer));
  OK(sluice_stream_open(test_engine, "hosted", SLUICE_OPEN_GUEST_ALL, &guest));
  append_letters(guest, "ab");
  OK(sluice_stream_trim(guest, 0, 8));
  const sluice_stream_config* small =
      SIZED(sluice_stream_config, .max_record_bytes = 9, .first_offset = 7);
  FAILS(SLUICE_CONFLICT, "altered", sluice_stream_alter_if(guest, small, small));
  CHECK_TEXT(read_letters(writer, NULL), "b");
  sluice_stream_free(guest);
  OK(sluice_stream_remove(test_engine, "hosted"));
  sluice_stream_free(writer);
  sluice_engine_free(host);
  CHECK(removed);
}

static int shout_vowels(void* context, const sluice_record_view* source, sluice_record* draft,
                        char* reason,  // NOLINT(readability-non-const-parameter)
                        size_t reason_capacity) {
  (void)context, (void)reason, (void)reason_capacity;
  if (same(source->body, "b")) return SLUICE_TRANSFORM_SKIP;
  if (same(source->body, "a")) draft->body = text("A");
  return SLUICE_TRANSFORM_APPEND;
}

TEST(a_copy_transforms_each_record_once) {
  sluice_stream* destination = NULL;
  OK(sluice_stream_create(test_engine, "destination", NULL, &destination));
  for (int run = 0; run < 2; ++run) {
    append_letters(test_stream, "abc");
    sluice_copier* copier = NULL;
    OK(sluice_copier_start(test_stream, destination,
                           SIZED(sluice_copy_options, .transform = shout_vowels), &copier));
    for (bool is_done = false; !is_done;) {
      sluice_slice* slice = NULL;
      OK(sluice_copier_next(copier, 0, &slice));
      is_done = slice->kind == SLUICE_SLICE_CAUGHT_UP;
      sluice_slice_free(slice);
    }
    OK(sluice_copier_finish(copier));
    uint64_t stored = 0;
    uint64_t duplicates = 0;
    OK(sluice_copier_get_totals(copier, &stored, &duplicates));
    CHECK(stored == 2 && duplicates == 0);
    sluice_copier_free(copier);
  }
  CHECK_TEXT(read_letters(destination, NULL), "AcAc");
  sluice_stream_free(destination);
}

TEST(a_held_name_cannot_be_deleted_and_a_slip_gets_a_hint) {
  append_letters(test_stream, "ab");
  sluice_position position;
  OK(sluice_stream_find_position(test_stream, 0, &(sluice_from){.kind = SLUICE_FROM_NEXT},
                                 &position));
  CHECK(position.offset == 2);
  sluice_consumer_hold* hold = NULL;
  OK(sluice_consumer_hold_take(test_stream, "held", 0, &hold));
  OK(sluice_stream_store_position_with(test_stream, "held", &position, SLUICE_STORE_WHILE_RUNNING));
  FAILS(SLUICE_IN_USE, "held", sluice_stream_delete_consumer(test_stream, "held"));
  sluice_consumer_hold_free(hold);

  sluice_reader* reader = NULL;
  OK(sluice_reader_new(test_stream, SIZED(sluice_reader_options, .where = "regoin = 1"), &reader));
  CHECK_TEXT(drain(reader), "");
  sluice_texts* names = NULL;
  OK(sluice_reader_get_hints(reader, &names, NULL));
  CHECK(names->count == 1);
  CHECK_TEXT(names->texts[0], "regoin");
  sluice_texts_free(names);
  sluice_reader_free(reader);
}
