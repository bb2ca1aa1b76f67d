#include "ingest/load.h"

#include <algorithm>

namespace sluice::cli {
namespace {

// Positions and --id values are different numberings: one would silently skip the other's records.
Outcome<> plan_deduplication(const std::string& name, const Producer& producer,
                             std::uint32_t partitions, IngestOptions& plan) {
  std::vector<ProducerMark> marks = SLUICE_TRY(producer.marks());
  const bool by_position = !plan.id_field;
  const auto told = std::ranges::find_if(
      marks, [](const ProducerMark& mark) { return mark.token != ProducerMark::kLostToken; });
  if (told != marks.end() && PrefixCheck::made(*told) != by_position) {
    return fail("producer '{}' stored its records {} --id; do the same now, or use a new name",
                name, by_position ? "with" : "without");
  }
  std::string routing = partitions > 1 ? plan.fields.key.value_or("") : "";
  if (by_position) {
    // A key's path has no line end, so no other call gives the same text.
    if (plan.tombstones) routing += "\ntombstones";
    if (plan.format == InputFormat::kRecords) routing += "\nrecords";
    plan.prefix_check.emplace(std::move(marks), partitions, routing);
    plan.first_turn = PrefixCheck::first_turn(name);
    return {};
  }
  // With another key, a record would meet a partition whose mark does not speak for it.
  if (told != marks.end() && told->token != PrefixCheck::token_with_id(routing)) {
    return fail(
        "producer '{}' stored its records with another --key, so its ids cannot tell what is "
        "stored; keep the key, or use a new name for records that are new",
        name);
  }
  plan.resend_check = std::make_shared<ResendCheck>(name, marks, partitions);
  return {};
}

}  // namespace

void LoadTotals::add(const LoadTotals& more) {
  appended += more.appended;
  duplicates += more.duplicates;
  rejected += more.rejected;
  records_seen += more.records_seen;
  if (fields.empty()) {
    fields = more.fields;
    return;
  }
  for (std::size_t i = 0; i < fields.size(); ++i) {
    fields[i].records_without += more.fields[i].records_without;
  }
}

Outcome<std::unique_ptr<Load>> Load::start(const Stream& stream, LoadPlan plan,
                                           const std::optional<std::string>& producer_name) {
  IngestOptions& options = plan.ingest;
  const ProducerOptions wanted{.name = producer_name.value_or(""),
                               .stop_after_error = true,
                               .compare_duplicates = options.id_field || options.may_be_a_copy,
                               .refusals_in_receipt = true};
  Producer producer = SLUICE_TRY(blame_arguments(stream.producer(wanted)));
  if (producer_name) {
    SLUICE_TRY(plan_deduplication(*producer_name, producer, stream.config().partitions, options));
  }
  return std::make_unique<Load>(stream, std::move(producer), std::move(plan));
}

Load::Load(const Stream& stream, Producer producer, LoadPlan plan)
    : rejects_(plan.ingest.rejects),
      had_stored_records_(plan.ingest.prefix_check && !plan.ingest.prefix_check->passed()),
      writer_(std::move(producer), stream.config(), plan.ingest.fields.tags.size(), plan.acks),
      ingester_(stream, writer_, std::move(plan.ingest)) {
  if (plan.expected_offset) writer_.expect_offset(*plan.expected_offset);
}

Outcome<> Load::finish(Outcome<> ingested) {
  if (rejects_) rejects_->end_record();
  Outcome<> rejects_kept = rejects_ ? rejects_->sync() : Outcome<>();
  SLUICE_TRY(writer_.finish());  // If it failed, that is what stopped the input.
  if (!ingested && (rejects_kept || ingested.error().kind != Failure::Kind::kStopped)) {
    return ingested;
  }
  return rejects_kept;
}

LoadTotals Load::totals() const {
  const FieldExtractor& extractor = ingester_.extractor();
  return {.appended = writer_.totals().stored,
          .duplicates = writer_.totals().duplicates + ingester_.appender().skipped(),
          .rejected = ingester_.appender().rejected(),
          .records_seen = extractor.records_seen(),
          .fields = {extractor.fields().begin(), extractor.fields().end()}};
}

}  // namespace sluice::cli
