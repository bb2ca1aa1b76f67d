#include <errno.h>
#include <semaphore.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/c_api/test.h"

static void add_numbered(sluice_batch* batch, uint64_t id, uint32_t partition) {
  OK(sluice_batch_add(
      batch, SIZED(sluice_record, .body = text("x"), .partition = partition, .publishing_id = id,
                   .token = id + 100,
                   .flags = SLUICE_RECORD_HAS_PUBLISHING_ID | SLUICE_RECORD_HAS_PARTITION)));
}

TEST(a_named_producer_is_told_of_its_duplicates_and_its_marks) {
  sluice_stream* stream = NULL;
  OK(sluice_stream_create(test_engine, "three", SIZED(sluice_stream_config, .partitions = 3),
                          &stream));
  const sluice_producer_options* named = SIZED(sluice_producer_options, .name = "relay");
  sluice_producer* producer = NULL;
  sluice_producer* twin = NULL;
  OK(sluice_producer_new(stream, named, &producer));
  FAILS(SLUICE_IN_USE, "relay", sluice_producer_new(stream, named, &twin));

  sluice_batch* batch = batch_of("");
  add_numbered(batch, 0, 0);
  add_numbered(batch, 1, 2);
  OK(sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL));
  CHECK(sluice_batch_size(batch) == 0);
  for (uint64_t id = 1; id <= 3; ++id) add_numbered(batch, id, 2);
  sluice_receipt* receipt = NULL;
  OK(sluice_producer_append(producer, batch, 0, &receipt));
  CHECK(receipt->stored == 2 && receipt->duplicates == 1 && receipt->partition_count == 1);
  const sluice_partition_receipt* part = &receipt->partitions[0];
  CHECK(part->partition == 2 && part->first_offset == 1 && part->stored == 2);
  CHECK(part->duplicate_count == 1 && part->duplicates[0] == 1);
  sluice_receipt_free(receipt);

  sluice_producer_marks* marks = NULL;
  OK(sluice_producer_get_marks(producer, &marks));
  sluice_producer_free(producer);
  CHECK(marks->count == 2 && marks->marks[0].partition == 0 && marks->marks[0].publishing_id == 0);
  CHECK(same(marks->marks[1].name, "relay") && marks->marks[1].partition == 2);
  CHECK(marks->marks[1].publishing_id == 3 && marks->marks[1].token == 103);
  sluice_producer_marks_free(marks);

  sluice_stream_info* info = NULL;
  OK(sluice_stream_describe(stream, &info));
  CHECK(info->producer_count == 2 && same(info->producers[1].name, "relay"));
  sluice_stream_info_free(info);
  sluice_batch_free(batch);
  sluice_stream_free(stream);
}

TEST(a_refused_record_or_batch_leaves_the_batch_as_it_was) {
  sluice_batch* batch = batch_of("ab");
  const size_t size_bytes = sluice_batch_size_bytes(batch);
  const sluice_bytes tags[65] = {{NULL, 0}};
  FAILS(SLUICE_LIMIT_EXCEEDED, "tag count",
        sluice_batch_add(batch, SIZED(sluice_record, .tags = tags, .tag_count = 65)));
  FAILS(SLUICE_INVALID_ARGUMENT, "tombstone",
        sluice_batch_add(batch, SIZED(sluice_record, .flags = SLUICE_RECORD_TOMBSTONE)));
  sluice_producer* producer = NULL;
  OK(sluice_producer_new(test_stream, SIZED(sluice_producer_options, .name = "n"), &producer));
  FAILS(SLUICE_INVALID_ARGUMENT, "publishing id",
        sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL));
  CHECK(sluice_batch_size(batch) == 2 && sluice_batch_size_bytes(batch) == size_bytes);
  CHECK(size_bytes > 2);
  sluice_batch_clear(batch);
  CHECK(sluice_batch_size(batch) == 0);
  sluice_producer_free(producer);
  sluice_batch_free(batch);
}

struct Confirms {
  sluice_producer* producer;
  uint64_t stored;
  int failed_code;
  int failed_errno;
  sem_t entered;
  sem_t released;
  sem_t room;
};

static void await(sem_t* semaphore) {
  while (sem_wait(semaphore) != 0) CHECK(errno == EINTR);
}

static void note_confirm(void* context, const sluice_error* error, const sluice_receipt* receipt) {
  struct Confirms* confirms = context;
  CHECK((error == NULL) != (receipt == NULL));
  if (error != NULL) {
    confirms->failed_code = error->code;
    confirms->failed_errno = error->system_error;
  } else if (receipt != NULL) {
    CHECK(receipt->partitions[0].first_offset == confirms->stored);
    confirms->stored += receipt->stored;
  }
  FAILS(SLUICE_IN_CALLBACK, "callback", sluice_producer_wait(confirms->producer));
}

static void hold_worker(void* context, const sluice_error* error, const sluice_receipt* receipt) {
  struct Confirms* confirms = context;
  note_confirm(context, error, receipt);
  sem_post(&confirms->entered);
  await(&confirms->released);
}

static void note_room(void* context) { sem_post(&((struct Confirms*)context)->room); }

static void send_letters(struct Confirms* confirms, const char* letters,
                         sluice_confirm_callback on_confirm) {
  sluice_batch* batch = batch_of(letters);
  OK(sluice_producer_append_async(confirms->producer, batch, SLUICE_FOREVER, on_confirm, confirms));
  sluice_batch_free(batch);
}

TEST(confirms_come_once_each_and_in_order) {
  struct Confirms confirms = {0};
  OK(sluice_producer_new(test_stream, NULL, &confirms.producer));
  for (int sent = 0; sent < 200; ++sent) send_letters(&confirms, "abc", note_confirm);
  OK(sluice_producer_wait(confirms.producer));
  CHECK(confirms.stored == 600 && confirms.failed_code == 0);
  sluice_producer_free(confirms.producer);
}

TEST(a_spent_budget_refuses_an_append_and_then_tells_of_room) {
  sluice_engine* engine = NULL;
  sluice_stream* stream = NULL;
  struct Confirms confirms = {0};
  sem_init(&confirms.entered, 0, 0);
  sem_init(&confirms.released, 0, 0);
  sem_init(&confirms.room, 0, 0);
  OK(sluice_engine_start(SIZED(sluice_engine_options, .write_budget_bytes = 1), &engine));
  OK(sluice_stream_create(engine, "narrow", NULL, &stream));
  OK(sluice_producer_new(stream, NULL, &confirms.producer));
  send_letters(&confirms, "a", hold_worker);
  await(&confirms.entered);
  send_letters(&confirms, "b", note_confirm);

  sluice_batch* batch = batch_of("c");
  FAILS(SLUICE_TIMED_OUT, "budget", sluice_producer_append(confirms.producer, batch, 1000, NULL));
  FAILS(SLUICE_TIMED_OUT, "budget",
        sluice_producer_append_async(confirms.producer, batch, 0, note_confirm, &confirms));
  FAILS(SLUICE_WOULD_BLOCK, "budget",
        sluice_producer_try_append(confirms.producer, batch, note_confirm, note_room, &confirms));
  sem_post(&confirms.released);
  await(&confirms.room);
  OK(sluice_producer_wait(confirms.producer));
  OK(sluice_producer_try_append(confirms.producer, batch, note_confirm, NULL, &confirms));
  sluice_producer_free(confirms.producer);
  CHECK(confirms.stored == 3);
  CHECK_TEXT(read_letters(stream, NULL), "abc");
  sluice_batch_free(batch);
  sluice_stream_free(stream);
  sluice_engine_free(engine);
}

TEST(a_failed_write_reaches_the_callback_and_can_stop_the_producer) {
  struct Confirms confirms = {0};
  OK(sluice_producer_new(test_stream,
                         SIZED(sluice_producer_options, .flags = SLUICE_PRODUCER_STOP_AFTER_ERROR),
                         &confirms.producer));
  static char letters[20000];
  memset(letters, 'a', sizeof letters - 1);
  struct rlimit before;
  CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){65536, before.rlim_max}) == 0);
  send_letters(&confirms, letters, note_confirm);
  OK(sluice_producer_wait(confirms.producer));
  CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
  CHECK(confirms.failed_code == SLUICE_DISK_FULL && confirms.failed_errno == EFBIG);

  sluice_batch* batch = batch_of("b");
  FAILS(SLUICE_PRODUCER_FAILED, "",
        sluice_producer_append(confirms.producer, batch, SLUICE_FOREVER, NULL));
  sluice_batch_free(batch);
  sluice_producer_free(confirms.producer);
}

static size_t write_word(void* word, char* body, size_t max_body_bytes) {
  const size_t size_bytes = strlen(word);
  for (size_t at = 0; at < size_bytes && at < max_body_bytes; ++at) body[at] = ((char*)word)[at];
  return size_bytes;
}

TEST(a_body_can_be_written_in_place) {
  sluice_batch* in_place = batch_of("");
  sluice_batch* copied = batch_of("");
  const sluice_record* record = SIZED(sluice_record, .body = text("word"));
  OK(sluice_batch_add(copied, record));
  OK(sluice_batch_add_in_place(in_place, record, 100, write_word, "word"));
  FAILS(SLUICE_INVALID_ARGUMENT, "",
        sluice_batch_add_in_place(in_place, record, 3, write_word, "word"));
  FAILS(SLUICE_INVALID_ARGUMENT, "write_body",
        sluice_batch_add_in_place(in_place, record, 3, NULL, NULL));
  CHECK(sluice_batch_size(in_place) == 1);
  CHECK(sluice_batch_size_bytes(in_place) == sluice_batch_size_bytes(copied));
  sluice_batch_free(in_place);
  sluice_batch_free(copied);
}
