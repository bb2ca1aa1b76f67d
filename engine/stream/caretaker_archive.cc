// How a Caretaker gets segments ready for the Archiver.
#include <algorithm>
#include <chrono>
#include <string>

#include "engine/archive/archive_calls.h"
#include "engine/maintain/merge_policy.h"
#include "engine/stream/caretaker.h"

namespace sluice::engine {
namespace {

// With more sealed segments than this waiting, the rates no longer hold up what appends add.
constexpr std::size_t kSegmentsBehind = 4;
// A new byte is read and written by its rewrite, and then uploaded. More lets each catch up.
constexpr std::uint64_t kRewriteBytesPerNewByte = 3;
constexpr std::uint64_t kUploadBytesPerNewByte = 2;

io::Duration archive_check_interval(const StreamConfig& config) {
  const io::Duration shortest =
      std::min(config.archive_delay, config.local_max_age.value_or(config.archive_delay));
  return std::clamp<io::Duration>(shortest / 10, std::chrono::milliseconds(100),
                                  std::chrono::minutes(1));
}

}  // namespace

std::int64_t Caretaker::archive_cutoff_ns(std::uint32_t number, const StreamConfig& config) const {
  const ReadyOffsets& ready = archiver_->ready_offsets();
  if (ready.owed(number) > ready.of(number)) return index::kLatestNs;
  return AgeClock::difference_ns(log_->context().clock.read().age_ns, config.archive_delay.count());
}

Result<ArchiveDue> Caretaker::find_due(std::uint32_t number, const StreamConfig& config,
                                       std::int64_t cutoff_ns) const {
  return partition(number).with_snapshot([&](const Snapshot& snapshot) -> Result<ArchiveDue> {
    const std::uint64_t floor_offset =
        SLUICE_TRY(find_archive_floor(snapshot, archiver_->ready_offsets().of(number)));
    ArchiveDue due = SLUICE_TRY(find_archive_due(snapshot, config, floor_offset, cutoff_ns));
    if (due.end_offset <= floor_offset) due.end_offset = 0;
    return due;
  });
}

void Caretaker::check_archive_after(io::Duration delay, std::uint64_t round) {
  in_background(delay, [round](Caretaker& self) {
    if (!self.is_current(round)) return;
    const StreamConfig config = self.config();
    for (std::uint32_t number = 0; number < self.writers_.size(); ++number) {
      self.note_failure(self.exclusively([&] { return self.check_archive_of(number, config); }));
    }
    self.archiver_->poke();
    self.check_archive_after(archive_check_interval(config), round);
  });
}

Result<> Caretaker::check_archive_of(std::uint32_t number, const StreamConfig& config) {
  const ArchiveDue due = SLUICE_TRY(find_due(number, config, archive_cutoff_ns(number, config)));
  // On a disk that is nearly full, a failed roll would fail appends.
  const StreamContext& stream = log_->context();
  if (due.wants_seal &&
      SLUICE_TRY(stream.disk.free_bytes(stream.layout.directory())) >= kRoomForAppendsBytes) {
    writers_[number]->settle(Settle::kSeal, [](const Result<>&) {});
  } else if (due.end_offset != 0) {
    consider_rewrite(number);
  }
  return {};
}

void Caretaker::keep_up_with_appends(std::uint32_t number, const Snapshot& snapshot) {
  archiver_->poke();
  const SegmentList::Segments sealed = snapshot.sealed();
  std::unique_lock lock(mutex_);
  if (config_.archive.empty() || sealed.size() <= kSegmentsBehind) return;
  const std::uint64_t behind_bytes = kSegmentsBehind * segment_limit_bytes(config_) / 2;
  lock.unlock();
  const auto waiting = sealed.last(kSegmentsBehind + 1);
  if (snapshot.segments.files_bytes(sealed.size()) -
              snapshot.segments.files_bytes(sealed.size() - waiting.size()) <
          behind_bytes ||
      io::insist([&] { return waiting.front()->is_archived(); }).value_or(true)) {
    return;
  }
  const std::uint64_t new_bytes = sealed.back()->files_bytes();
  if (waiting.front()->base_offset() < archiver_->ready_offsets().of(number)) {
    archiver_->allow_unpaced(kUploadBytesPerNewByte * new_bytes);
  } else {
    lock.lock();
    unpaced_bytes_ += kRewriteBytesPerNewByte * new_bytes;
  }
}

bool Caretaker::hand_over_readied() {
  const std::optional<std::uint64_t> offset = job_->readied_offset();
  if (!offset) return false;
  archiver_->ready_offsets().raise(job_->partition(), *offset);
  archiver_->poke();
  return true;
}

Result<std::uint64_t> Caretaker::archive(const ArchiveOptions& options) {
  using Thoroughness = Archiver::Thoroughness;
  SLUICE_TRY(log_->archive().store());
  const Thoroughness thoroughness = options.seal ? Thoroughness::kAll : Thoroughness::kWhatIsDue;
  ProgressMeter progress(options.on_progress, "upload", log_->context().layout.directory());
  return as_callers_job([&]() -> Result<std::uint64_t> {
    SLUICE_TRY(update_archive(options.seal, thoroughness, progress));
    if (options.drop_copy) {
      SLUICE_TRY(archiver_->drop_copy(*options.drop_copy));
      SLUICE_TRY(archiver_->catch_up(thoroughness, progress));
    }
    return progress.bytes();
  });
}

Result<> Caretaker::update_archive(bool seals_all, Archiver::Thoroughness thoroughness,
                                   ProgressMeter& progress) {
  const StreamConfig now = config();
  // Uploads come before the seal, which a full disk would refuse.
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    SLUICE_TRY(archive_now(number, index::kEarliestNs, progress));
  }
  // This also finds what is owed.
  SLUICE_TRY(archiver_->catch_up(Archiver::Thoroughness::kUploads, progress));
  std::vector<std::int64_t> cutoffs_ns;
  std::vector<std::uint32_t> to_seal;
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    cutoffs_ns.push_back(seals_all ? index::kLatestNs : archive_cutoff_ns(number, now));
    if (SLUICE_TRY(find_due(number, now, cutoffs_ns.back())).wants_seal) to_seal.push_back(number);
  }
  SLUICE_TRY(seal_unless_empty(to_seal));
  for (std::uint32_t number = 0; number < writers_.size(); ++number) {
    SLUICE_TRY(archive_now(number, cutoffs_ns[number], progress));
  }
  return archiver_->catch_up(thoroughness, progress);
}

// Only what was sealed when it began, so that appends cannot keep it going.
Result<> Caretaker::archive_now(std::uint32_t number, std::int64_t cutoff_ns,
                                ProgressMeter& progress) {
  const std::uint64_t end_offset = SLUICE_TRY(partition(number).state()).segment_base;
  ReadyOffsets& ready = archiver_->ready_offsets();
  for (bool is_working = false; is_working || ready.of(number) < end_offset;) {
    bool has_readied = false;
    const auto step = [&]() -> Result<> {
      if (!is_working) {
        make_job(number, config(), RewriteJob::Effort::kAll);
        job_->mind_archive(ready.of(number), cutoff_ns);
      }
      is_working = SLUICE_TRY(job_->step());
      if (is_working) return {};
      has_readied = hand_over_readied();
      job_.reset();
      return {};
    };
    SLUICE_TRY(exclusively(step));
    SLUICE_TRY(progress.add(0));
    if (is_working) continue;
    if (!has_readied) break;
    SLUICE_TRY(archiver_->catch_up(Archiver::Thoroughness::kUploads, progress));
  }
  return {};
}

Result<> Caretaker::erase_from_archive(std::uint64_t erased_records, ProgressMeter& progress) {
  SLUICE_TRY(update_archive(/*seals_all=*/false, Archiver::Thoroughness::kAll, progress));
  for (const ArchiveCopy& copy : SLUICE_TRY(list_archive_copies(*log_))) {
    if (copy.is_this_one) continue;
    return fail(ErrorCode::kInUse,
                std::to_string(erased_records) + " of the records of " +
                    log_->context().layout.directory() +
                    " are erased, but the archive may keep them for its other copy " +
                    hex_id(copy.id) + ", which was in " + copy.directory +
                    "; erase them there too, or if that is gone, drop the copy");
  }
  return {};
}

}  // namespace sluice::engine
