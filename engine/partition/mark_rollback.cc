#include "engine/partition/mark_rollback.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string>

#include "engine/segment/run_ids.h"

namespace sluice::engine {
namespace {

// A span says which ids just below it were passed over, so the first one that is cut tells what its
// producer's mark was. The index has the tokens.
class Rollback {
 public:
  Rollback(ProducerTable producers, std::uint64_t offset)
      : producers_(std::move(producers)), offset_(offset) {}

  Result<ProducerTable> run(const Snapshot& snapshot) {
    const SegmentList::Segments segments = snapshot.segments.all();
    const std::size_t kept = snapshot.segments.count_through(offset_);
    for (const auto& segment : segments.subspan(std::max<std::size_t>(kept, 1) - 1)) {
      const auto open = SLUICE_TRY(segment->open());
      SLUICE_TRY(take_back_ids(*open, snapshot.stretch_at(segment->base_offset()).end_offset));
    }
    if (split_) {
      return fail(ErrorCode::kInvalidArgument,
                  "the records from offset " +
                      std::to_string(split_->end_offset() - split_->sharers - 1) + " up to " +
                      std::to_string(split_->end_offset()) +
                      " share a publishing id, so they go together or stay together; truncate from "
                      "one of those two offsets");
    }
    for (const auto& segment : segments.first(kept) | std::views::reverse) {
      if (without_token_.empty()) break;
      const auto open = SLUICE_TRY(segment->open());
      SLUICE_TRY(find_tokens(*open));
    }
    for (auto& [name, mark] : producers_) mark.end_offset = std::min(mark.end_offset, offset_);
    return std::move(producers_);
  }

 private:
  Result<> take_back_ids(OpenSegment& segment, std::uint64_t end_offset) {
    // Each list of ids has a mark in the index, unless that was made after the list was damaged.
    std::int64_t lists_unread = 0;
    const auto count_marks = [&](const index::SegmentIndex::Found&, std::string_view marks) {
      for (io::ByteReader reader(marks); take_mark(reader);) ++lists_unread;
      return true;
    };
    SLUICE_TRY(segment.for_each_page_of_marks(offset_, count_marks));
    const auto take_run = [&](const RunIds& ids) {
      lists_unread -= std::ssize(ids);
      for (const auto& [name, list] : ids) take_back(name, list);
      return true;
    };
    for (std::uint64_t at = segment.index()->page_start_at(offset_); at < end_offset;) {
      at = SLUICE_TRY(read_run_ids(segment, at, take_run));
    }
    if (!SLUICE_TRY(may_hide_ids(segment, end_offset, lists_unread == 0))) return {};
    return fail(ErrorCode::kDamaged,
                segment.file().file->path() +
                    " has publishing ids that cannot be read, so they cannot be taken back; copy "
                    "what you keep to a new stream");
  }

  // Whether it has damage from the cut on, other than to records whose ids are known to be read.
  Result<bool> may_hide_ids(OpenSegment& segment, std::uint64_t end_offset,
                            bool lists_match) const {
    const std::uint64_t from_offset = std::max(offset_, segment.index()->start().offset);
    std::uint64_t whole_up_to = from_offset;
    const auto follow = [&](const index::RunEntry& run, std::span<const index::ChunkEntry> chunks) {
      if (run.first_offset <= whole_up_to &&
          std::ranges::none_of(chunks, &index::ChunkEntry::lost)) {
        whole_up_to = std::max(whole_up_to, run.end_offset());
      }
      return Result<>();
    };
    SLUICE_TRY(segment.for_each_run(from_offset, end_offset, {}, follow));
    if (whole_up_to < end_offset) return true;

    index::Page page;
    const auto found = segment.index()->look_up(from_offset, {}, page);
    if (!found) return false;
    whole_up_to = from_offset;
    const ScanOutcome scan = SLUICE_TRY(scan_segment(
        segment.file(), found->start, {end_offset, end_offset},
        [&](const index::Page& run) { return follow(run.runs().front(), run.chunks()); }));
    return scan.stray_bytes || (whole_up_to < end_offset && !lists_match);
  }

  void take_back(const std::string& name, const IdList& list) {
    for (const IdSpan& span : list.spans) {
      if (span.first_offset + span.count <= offset_ && offset_ < span.end_offset()) split_ = span;
    }
    const auto cut = std::ranges::find_if(
        list.spans, [&](const IdSpan& span) { return span.first_offset + span.count > offset_; });
    if (cut == list.spans.end() || !moved_.insert(name).second) return;
    const std::uint64_t first_cut_id = cut->first_offset < offset_
                                           ? cut->first_id + (offset_ - cut->first_offset)
                                           : cut->lowest_known_id();
    if (first_cut_id == 0) {
      producers_.erase(name);
    } else {
      producers_[name] = {first_cut_id - 1, ProducerMark::kLostToken, offset_};
      without_token_.insert(name);
    }
  }

  Result<> find_tokens(OpenSegment& segment) {
    std::set<std::string, std::less<>> settled;
    const auto look_at = [&](const index::SegmentIndex::Found&, std::string_view marks) {
      io::ByteReader reader(marks);
      while (const std::optional<NamedMark> each = take_mark(reader)) {
        if (!without_token_.contains(each->name)) continue;
        Mark& mark = producers_.find(each->name)->second;
        if (each->mark.publishing_id == mark.publishing_id) mark.token = each->mark.token;
        if (each->mark.publishing_id <= mark.publishing_id) settled.emplace(each->name);
      }
      return true;
    };
    SLUICE_TRY(segment.for_each_page_of_marks(0, look_at));
    for (const std::string& name : settled) without_token_.erase(name);
    return {};
  }

  ProducerTable producers_;
  const std::uint64_t offset_;
  std::optional<IdSpan> split_;
  std::set<std::string> moved_;
  std::set<std::string, std::less<>> without_token_;
};

}  // namespace

Result<ProducerTable> roll_back_marks(const Snapshot& snapshot, ProducerTable producers,
                                      std::uint64_t offset) {
  if (producers.empty()) return producers;
  return Rollback(std::move(producers), offset).run(snapshot);
}

}  // namespace sluice::engine
