// Publishing ids that are neither new nor duplicates.
#include "tests/c_api/test.h"

static sluice_producer* named_producer(const sluice_stream* stream, uint32_t flags) {
  sluice_producer* producer = NULL;
  OK(sluice_producer_new(stream, SIZED(sluice_producer_options, .name = "relay", .flags = flags),
                         &producer));
  return producer;
}

static void add_letter(sluice_batch* batch, uint32_t partition, uint64_t id, const char* letter) {
  OK(sluice_batch_add(
      batch, SIZED(sluice_record, .body = text(letter), .partition = partition, .publishing_id = id,
                   .flags = SLUICE_RECORD_HAS_PUBLISHING_ID | SLUICE_RECORD_HAS_PARTITION)));
}

TEST(an_id_that_was_never_stored_fails_alone_and_the_producer_goes_on) {
  sluice_producer* producer = named_producer(test_stream, 0);
  sluice_batch* batch = batch_of("");
  add_letter(batch, 0, 1, "a");
  add_letter(batch, 0, 3, "c");
  OK(sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL));

  add_letter(batch, 0, 2, "b");
  add_letter(batch, 0, 4, "d");
  sluice_receipt* receipt = NULL;
  FAILS(SLUICE_ID_REFUSED, "2", sluice_producer_append(producer, batch, SLUICE_FOREVER, &receipt));
  CHECK(receipt == NULL && sluice_batch_size(batch) == 0);

  add_letter(batch, 0, 3, "other content is not looked at");
  add_letter(batch, 0, 5, "e");
  OK(sluice_producer_append(producer, batch, SLUICE_FOREVER, &receipt));
  CHECK(receipt->stored == 1 && receipt->duplicates == 1 && receipt->refusal_count == 0);
  CHECK_TEXT(read_letters(test_stream, NULL), "acde");
  sluice_receipt_free(receipt);
  sluice_batch_free(batch);
  sluice_producer_free(producer);
}

TEST(a_receipt_lists_the_refusals_of_all_partitions_in_the_order_of_the_batch) {
  sluice_stream* stream = NULL;
  OK(sluice_stream_create(test_engine, "two", SIZED(sluice_stream_config, .partitions = 2),
                          &stream));
  sluice_producer* producer = named_producer(
      stream, SLUICE_PRODUCER_COMPARE_DUPLICATES | SLUICE_PRODUCER_REFUSALS_IN_RECEIPT);
  sluice_batch* batch = batch_of("");
  add_letter(batch, 1, 1, "a");
  add_letter(batch, 0, 3, "c");
  add_letter(batch, 1, 4, "d");
  add_letter(batch, 0, 5, "e");
  OK(sluice_producer_append(producer, batch, SLUICE_FOREVER, NULL));

  add_letter(batch, 1, 1, "a");
  add_letter(batch, 1, 2, "b");
  add_letter(batch, 0, 3, "C");
  add_letter(batch, 0, 6, "f");
  sluice_receipt* receipt = NULL;
  OK(sluice_producer_append(producer, batch, SLUICE_FOREVER, &receipt));
  CHECK(receipt->stored == 1 && receipt->duplicates == 1 && receipt->refusal_count == 2);
  const sluice_refusal* late = &receipt->refusals[0];
  CHECK(late->record == 1 && late->publishing_id == 2 && late->partition == 1);
  CHECK(late->reason == SLUICE_REFUSAL_NEVER_STORED);
  const sluice_refusal* changed = &receipt->refusals[1];
  CHECK(changed->record == 2 && changed->publishing_id == 3 && changed->partition == 0);
  CHECK(changed->reason == SLUICE_REFUSAL_OTHER_CONTENT);
  sluice_receipt_free(receipt);
  sluice_batch_free(batch);
  sluice_producer_free(producer);
  sluice_stream_free(stream);
}
