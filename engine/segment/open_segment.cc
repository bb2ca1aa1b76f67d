#include "engine/segment/open_segment.h"

#include <utility>

namespace sluice::engine {
namespace {

std::shared_ptr<index::SegmentIndex> empty_index(const SegmentContext& context,
                                                 const SegmentFile& file) {
  return context.make_index(file.header ? file.header->generation : index::Generation{},
                            file.start());
}

}  // namespace

Result<OpenSegment::Loaded> OpenSegment::load(const SegmentContext& context, SegmentFile file,
                                              ScanBounds bounds, Trust trust, Unproven unproven) {
  auto index = empty_index(context, file);
  std::shared_ptr<io::File> index_file;
  if (file.header) {
    index_file = SLUICE_TRY(context.source->open_index(file.partition, file.name));
  }
  const auto final_offset =
      trust == Trust::kClosed ? std::optional(bounds.flushed_offset) : std::nullopt;
  const bool has_directory = index_file && trust != Trust::kNothing &&
                             SLUICE_TRY(index->load_directory(*index_file, final_offset));
  if (index_file && !has_directory) {
    index = empty_index(context, file);
    SLUICE_TRY(trust == Trust::kDirectory ? index->load_outlines(*index_file)
                                          : index->load_pages(*index_file));
  }

  // A stored loss is not believed, since the segment may have been restored from a backup.
  if (index->summary().has_loss() && !file.file->is_remote()) {
    bounds.flushed_offset = std::max(bounds.flushed_offset, index->end().offset);
    // The index may be ahead of what was published, and all that it proves must be scanned.
    if (bounds.end_offset) bounds.end_offset = std::max(*bounds.end_offset, index->end().offset);
    index = empty_index(context, file);
  }

  auto segment = std::make_shared<OpenSegment>(context, std::move(file), std::move(index));
  segment->index_file_ = std::move(index_file);
  std::vector<index::Page> rest;
  const ScanOutcome scan =
      SLUICE_TRY(unproven == Unproven::kIndexed ? segment->index_the_rest(bounds)
                                                : segment->index_what_is_proven(bounds, rest));
  return Loaded{std::move(segment), scan, has_directory && scan.runs == 0, std::move(rest)};
}

OpenSegment::OpenSegment(const SegmentContext& context, SegmentFile file,
                         std::shared_ptr<index::SegmentIndex> index)
    : source_(context.source), file_(std::move(file)), index_(std::move(index)) {}

Result<bool> OpenSegment::read_page(const index::SegmentIndex::Found& found, index::Page& into) {
  const auto stored = SLUICE_TRY(index_file());
  if (stored && SLUICE_TRY(found.stored->read_body(*stored, into))) return true;
  SLUICE_TRY(rebuild_page(found, into));
  return false;
}

Result<> OpenSegment::rebuild_page(const index::SegmentIndex::Found& found, index::Page& into) {
  into.reset(found.start);
  const std::uint64_t end_offset = found.summary.end.offset;
  SLUICE_TRY(
      scan_segment(file_, found.start, {end_offset, end_offset}, [&](const index::Page& run) {
        into.append(run);
        return Result<>();
      }));
  return {};
}

std::optional<index::OffsetMap::Spot> OpenSegment::locate(const index::OffsetMap::Wanted& wanted) {
  const index::Directory stored = index_->stored_pages_after(wanted.from_offset, 1);
  if (stored.empty()) return index_->locate_in_memory(wanted);
  const auto file = index_file().value_or(nullptr);
  return file ? stored.front()->locate(*file, wanted).value_or(std::nullopt) : std::nullopt;
}

Result<> OpenSegment::for_each_run(
    std::uint64_t from_offset, std::uint64_t end_offset,
    const std::function<bool(const index::SegmentIndex::Found&)>& wants_page,
    const std::function<Result<>(const index::RunEntry&, std::span<const index::ChunkEntry>)>&
        visit) {
  index::Page page;
  for (std::uint64_t offset = from_offset; offset < end_offset;) {
    const auto found = index_->look_up(offset, {}, page);
    if (!found) break;
    const std::uint64_t page_from = std::exchange(offset, found->summary.end.offset);
    if (wants_page && !wants_page(*found)) continue;
    if (found->stored) SLUICE_TRY(read_page(*found, page));
    for (std::size_t number = page.run_at(page_from);
         number < page.runs().size() && page.runs()[number].first_offset < end_offset; ++number) {
      SLUICE_TRY(visit(page.runs()[number], page.chunks_of(number)));
    }
  }
  return {};
}

Result<> OpenSegment::follow(std::uint64_t confirmed_offset) {
  if (confirmed_offset <= index_->end().offset) return {};
  const auto stored = SLUICE_TRY(index_file());
  if (stored && file_.header) SLUICE_TRY(index_->load_outlines(*stored));
  SLUICE_TRY(index_the_rest({confirmed_offset, confirmed_offset}));
  return {};
}

Result<> OpenSegment::for_each_page_of_marks(
    std::uint64_t from_offset,
    const std::function<bool(const index::SegmentIndex::Found&, std::string_view)>& visit) {
  index::Page page;
  for (std::uint64_t offset = from_offset;;) {
    const auto found = index_->look_up(offset, {}, page);
    if (!found) return {};
    if (found->summary.has_notes() && found->stored) {
      SLUICE_TRY(read_page(*found, page));
      if (!visit(*found, page.notes())) return {};
    } else if (found->summary.has_notes()) {
      const std::optional<std::string> notes = index_->notes_in_memory(found->start);
      if (!notes) continue;  // It has just been stored.
      if (!visit(*found, *notes)) return {};
    }
    offset = found->summary.end.offset;
  }
}

Result<std::shared_ptr<io::File>> OpenSegment::index_file() {
  const std::scoped_lock lock(mutex_);
  if (!index_file_) index_file_ = SLUICE_TRY(source_->open_index(file_.partition, file_.name));
  return index_file_;
}

Result<ScanOutcome> OpenSegment::index_the_rest(ScanBounds bounds) {
  return scan_segment(file_, index_->end(), bounds, [&](const index::Page& run) {
    index_->append(run);
    return Result<>();
  });
}

Result<ScanOutcome> OpenSegment::index_what_is_proven(ScanBounds bounds,
                                                      std::vector<index::Page>& rest) {
  const auto index_up_to = [&](std::uint64_t offset) {
    auto run = rest.begin();
    for (; run != rest.end() && run->runs().front().first_offset < offset; ++run) {
      index_->append(*run);
    }
    rest.erase(rest.begin(), run);
  };
  const ScanOutcome scan =
      SLUICE_TRY(scan_segment(file_, index_->end(), bounds, [&](const index::Page& run) {
        rest.push_back(run);
        index_up_to(bounds.flushed_offset);
        return Result<>();
      }));
  index_up_to(scan.flushed_offset);
  return scan;
}

}  // namespace sluice::engine
