#include "engine/remote/remote_files.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/base/errors.h"
#include "engine/format/segment_header.h"

namespace sluice::engine {
namespace {

// For whoever reads a log from end to end, as a check or a backup does.
constexpr std::uint64_t kScanFetchBytes = std::uint64_t{8} << 20;
constexpr std::size_t kLooksLikeScanBytes = std::size_t{256} << 10;

// What `fetch` has from `position` on, as far as it fits.
std::size_t copy_out(const Fetch& fetch, std::uint64_t position, std::span<char> into) {
  const std::span<const char> filled = fetch.bytes.first(*fetch.filled_bytes);
  const auto rest =
      filled.subspan(std::min<std::uint64_t>(position - fetch.position, filled.size()));
  const std::size_t size_bytes = std::min(rest.size(), into.size());
  std::ranges::copy(rest.first(size_bytes), into.begin());
  return size_bytes;
}

std::span<char> within_file(std::span<char> into, std::uint64_t position,
                            std::uint64_t file_bytes) {
  return into.first(
      std::min<std::uint64_t>(into.size(), file_bytes - std::min(position, file_bytes)));
}

}  // namespace

RemoteLog::RemoteLog(std::string path, const std::shared_ptr<ArchiveLink>& link, const Stub& stub)
    : PlainFile(std::move(path)),
      object_(link, stub.key, link->stores().log_cache()),
      size_bytes_(stub.log_bytes),
      head_(stub.log_head) {}

io::Result<std::size_t> RemoteLog::read_all(std::uint64_t position, std::span<char> into) {
  into = within_file(into, position, size_bytes_);
  if (into.empty()) return 0;
  if (position + into.size() <= head_.size()) return head_.copy(into.data(), into.size(), position);
  const bool is_scan =
      last_end_.exchange(position + into.size()) == position && into.size() >= kLooksLikeScanBytes;
  std::size_t done_bytes = 0;
  while (done_bytes < into.size()) {
    const std::uint64_t from = position + done_bytes;
    const auto fetch = object_.fetch({from, 1}, [&] {
      const std::uint64_t wanted_bytes =
          std::max<std::uint64_t>(into.size() - done_bytes, is_scan ? kScanFetchBytes : 0);
      return io::ByteRange{from, std::min(wanted_bytes, size_bytes_ - from)};
    });
    if (!fetch) return std::unexpected(as_remote_error(fetch.error()));
    const std::size_t copied_bytes = copy_out(**fetch, from, into.subspan(done_bytes));
    if (copied_bytes == 0) break;
    done_bytes += copied_bytes;
  }
  return done_bytes;
}

RemoteIndex::RemoteIndex(std::string path, const std::shared_ptr<ArchiveLink>& link,
                         const Stub& stub)
    : PlainFile(std::move(path)),
      object_(link, stub.key, link->stores().index_cache()),
      position_in_object_(stub.log_bytes),
      size_bytes_(stub.index_bytes),
      tail_(stub.index_tail) {}

Result<std::shared_ptr<io::File>> RemoteIndex::open(std::string path,
                                                    const std::shared_ptr<ArchiveLink>& link,
                                                    const Stub& stub) {
  const auto parsed = parse_segment_header(stub.log_head);
  if (!parsed) return nullptr;
  std::shared_ptr<RemoteIndex> file(new RemoteIndex(std::move(path), link, stub));
  const std::optional<index::Directory> pages =
      SLUICE_TRY(index::read_directory(*file, parsed->header.generation, parsed->header.start()));
  if (!pages) return nullptr;
  file->arrangement_.emplace(*pages, stub.index_bytes);
  return file;
}

void RemoteIndex::read_ahead(io::ByteRange range) {
  if (range.size_bytes == 0 || range.position >= size_bytes_ - tail_.size()) return;
  const Pieces pieces = arrangement_->pieces_in(range);
  object_.prefetch(hull_of(pieces), [&] { return surroundings_of(pieces); });
}

io::Result<std::size_t> RemoteIndex::read_all(std::uint64_t position, std::span<char> into) {
  into = within_file(into, position, size_bytes_);
  if (into.empty()) return 0;
  if (const std::uint64_t tail_position = size_bytes_ - tail_.size(); position >= tail_position) {
    return tail_.copy(into.data(), into.size(), position - tail_position);
  }
  if (!arrangement_) return 0;
  const Pieces pieces = arrangement_->pieces_in({position, into.size()});
  const auto fetch = object_.fetch(hull_of(pieces), [&] { return surroundings_of(pieces); });
  if (!fetch) return std::unexpected(as_remote_error(fetch.error()));
  std::size_t done_bytes = 0;
  for (const index::Arrangement::Piece& piece : pieces) {
    const std::uint64_t within = position + done_bytes - piece.position;
    const std::span<char> part = within_file(into.subspan(done_bytes), within, piece.size_bytes);
    const std::size_t copied_bytes =
        copy_out(**fetch, position_in_object_ + piece.arranged_position + within, part);
    done_bytes += copied_bytes;
    if (copied_bytes < part.size()) break;
  }
  return done_bytes;
}

io::ByteRange RemoteIndex::hull_of(Pieces pieces) const {
  std::uint64_t from = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t to = 0;
  for (const index::Arrangement::Piece& piece : pieces) {
    from = std::min(from, piece.arranged_position);
    to = std::max(to, piece.arranged_position + piece.size_bytes);
  }
  return {position_in_object_ + from, to - from};
}

io::ByteRange RemoteIndex::surroundings_of(Pieces pieces) const {
  const io::ByteRange range = arrangement_->surroundings(pieces);
  return {position_in_object_ + range.position, range.size_bytes};
}

}  // namespace sluice::engine
