#include "ingest/follow/tail.h"

#include <xxhash.h>

#include "common/console.h"

namespace sluice::cli {

Tail::Tail(const Setting& setting, std::string name, int descriptor, FileProgress& progress)
    : setting_(setting),
      file_{.name = std::move(name)},
      descriptor_(descriptor),
      progress_(progress) {}

Tail::~Tail() {
  if (!is_done()) std::ignore = take_turn({.at_end = Turn::AtEnd::kAbandon});
}

Outcome<> Tail::take_turn(const Turn& turn, std::optional<PartialLine> partial_line) {
  turn_ = turn;
  partial_line_ = partial_line;
  if (load_ && partial_line) load_->ingester().set_partial_line(*partial_line);
  coroutine_.resume();
  if (!outcome_) outcome_.error().message.insert(0, file_.name + ": ");
  return outcome_;
}

std::unique_ptr<InputSource> Tail::open(InputSource::PauseHandler on_pause) {
  return std::make_unique<TailSource>(
      descriptor_, progress_.mark, turn_, [this] { coroutine_.yield(); }, std::move(on_pause));
}

Outcome<> Tail::run() {
  if (!setting_.producer) {
    SLUICE_TRY(load_as(std::nullopt, false));
    return {};
  }
  const std::optional<std::uint64_t> hash = SLUICE_TRY(hash_first_record());
  if (!hash) return {};
  for (std::uint32_t& namesake = progress_.namesake; namesake < kMaxFilesOfOneBeginning;
       ++namesake) {
    // These names are stored, so their form cannot change.
    std::string name = fmt::format("{}/{:016x}", *setting_.producer, *hash);
    if (namesake > 0) name += fmt::format("/{}", namesake);
    SLUICE_TRY(setting_.make_room_for(name));
    producer_name_ = std::move(name);
    Ingester::Mismatch mismatch = SLUICE_TRY(load_as(producer_name_, false));
    if (mismatch == Ingester::Mismatch::kMayBeACopy)
      mismatch = SLUICE_TRY(load_as(producer_name_, true));
    if (mismatch == Ingester::Mismatch::kNone) return {};
    progress_.records = 0;
  }
  return fail("more than the limit of {} files begin as it does; use a new --producer name",
              kMaxFilesOfOneBeginning);
}

Outcome<std::optional<std::uint64_t>> Tail::hash_first_record() {
  IngestOptions options = setting_.plan.ingest;
  options.pattern.reset();  // The first line will do, and is known sooner.
  Interpreter interpreter(options, setting_.stream.config().max_record_bytes);
  const auto splitter = SLUICE_TRY(interpreter.split(open([] { return Outcome<>(); }), {}));
  for (;;) {
    const Piece piece = SLUICE_TRY(splitter->next());
    if (piece.kind == Piece::Kind::kEnd) return std::nullopt;
    if (piece.kind == Piece::Kind::kNotice) continue;
    if (piece.kind != Piece::Kind::kRecord) return 0;
    const std::string_view text = piece.row.value_or(piece.text);
    if (!text.empty()) return XXH3_64bits(text.data(), text.size());
  }
}

Outcome<Ingester::Mismatch> Tail::load_as(const std::optional<std::string>& producer,
                                          bool checks_for_a_copy) {
  LoadPlan plan = setting_.plan;
  plan.ingest.partial_line = partial_line_;
  plan.ingest.may_be_a_copy = producer.has_value();
  plan.ingest.checks_for_a_copy = checks_for_a_copy;
  plan.ingest.known_records = progress_.records;
  const std::unique_ptr<Load> load = SLUICE_TRY(Load::start(setting_.stream, plan, producer));
  if (progress_.namesake > 0 && !load->had_stored_records()) {
    say(file_.name + " begins as a stored file does, but differs, so it is stored as a new one");
  }

  load_ = load.get();
  Ingester& ingester = load->ingester();
  Outcome<> ingested = ingester.run_one(
      file_, [this](InputSource::PauseHandler on_pause) { return open(std::move(on_pause)); });
  load_ = nullptr;
  if (ingester.mismatch() != Ingester::Mismatch::kNone) return ingester.mismatch();
  ingested = load->finish(std::move(ingested));
  progress_.records = std::max(progress_.records, ingester.appender().records());
  setting_.totals.add(load->totals());
  SLUICE_TRY(std::move(ingested));
  return Ingester::Mismatch::kNone;
}

}  // namespace sluice::cli
