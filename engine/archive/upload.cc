#include "engine/archive/upload.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/file_window.h"
#include "engine/remote/plain_file.h"
#include "index/arrangement.h"

namespace sluice::engine {
namespace {

// So that a confirm never waits long behind a read.
constexpr std::size_t kUploadStepBytes = std::size_t{64} << 10;

// The disk may be too full for an index.
class MemoryFile final : public PlainFile {
 public:
  explicit MemoryFile(std::string path) : PlainFile(std::move(path)) {}

  std::int64_t read_some(std::uint64_t position, std::span<char> into) override {
    return static_cast<std::int64_t>(
        bytes_.copy(into.data(), into.size(), std::min<std::uint64_t>(position, bytes_.size())));
  }
  std::int64_t write_some(std::uint64_t position, std::string_view bytes) override {
    bytes_.resize(std::max<std::uint64_t>(bytes_.size(), position + bytes.size()));
    bytes_.replace(position, bytes.size(), bytes);
    return std::ssize(bytes);
  }
  io::Result<std::uint64_t> size_bytes() override { return bytes_.size(); }
  io::Result<> truncate(std::uint64_t size_bytes) override {
    bytes_.resize(size_bytes);
    return {};
  }

 private:
  std::string bytes_;
};

struct SoundIndex {
  std::shared_ptr<io::File> file;
  index::Directory pages;
};

// An object's index cannot be mended later, so one with any fault is made again now.
Result<SoundIndex> sound_index(const SegmentContext& context, const SegmentFile& log,
                               std::uint64_t end_offset) {
  const index::Generation generation = log.header->generation;
  if (auto file = SLUICE_TRY(context.source->open_index(context.partition, log.name))) {
    index::SegmentIndex by_pages(generation, log.start());
    SLUICE_TRY(by_pages.load_pages(*file));
    const auto pages = SLUICE_TRY(index::read_directory(*file, generation, log.start()));
    if (pages && !pages->empty() && pages->back()->summary.end == by_pages.end() &&
        by_pages.end().offset == end_offset && !by_pages.summary().has_loss()) {
      return SoundIndex{file, *pages};
    }
  }
  const auto index = context.make_index(generation, log.start());
  SLUICE_TRY(scan_segment(log, log.start(), {end_offset, end_offset}, [&](const index::Page& run) {
    index->append(run);
    return Result<>();
  }));
  auto file = std::make_shared<MemoryFile>(context.path(log.name, Layout::kIndexSuffix));
  SLUICE_TRY(index->store_all(*file));
  const auto pages = SLUICE_TRY(index::read_directory(*file, generation, log.start()));
  return SoundIndex{file, pages.value_or(index::Directory())};
}

class SegmentObject {
 public:
  explicit SegmentObject(SegmentFile log) : log_(std::move(log)) {}

  Result<Stub> prepare(const SegmentContext& context, const SegmentKey& key,
                       std::uint64_t end_offset) {
    Stub stub{key, end_offset, SLUICE_TRY(log_.file->size_bytes())};
    if (log_.header) SLUICE_TRY(add_index(context, stub));
    log_bytes_ = stub.log_bytes;
    stub_position_ = stub.position_in_object();
    FileWindow window(*log_.file, log_bytes_);
    stub.log_head = SLUICE_TRY(window.view(0, kSegmentHeadersBytes));
    stub_bytes_ = stub.encode();
    return stub;
  }

  std::uint64_t size_bytes() const { return stub_position_ + stub_bytes_.size(); }

  // Returns how much of `into` it has filled, which is never nothing.
  Result<std::size_t> read_some(std::uint64_t position, std::span<char> into) {
    if (position >= stub_position_) {
      return stub_bytes_.copy(into.data(), into.size(), position - stub_position_);
    }
    const std::size_t size_bytes = position < log_bytes_
                                       ? SLUICE_TRY(read_log(position, into))
                                       : SLUICE_TRY(read_index(position - log_bytes_, into));
    if (size_bytes > 0) return size_bytes;
    return fail(ErrorCode::kIo, log_.file->path() + " has changed during its upload");
  }

 private:
  using Piece = index::Arrangement::Piece;

  Result<> add_index(const SegmentContext& context, Stub& stub) {
    const auto [file, pages] = SLUICE_TRY(sound_index(context, log_, stub.end_offset));
    index_ = file;
    if (pages.empty()) return {};
    stub.index_bytes = SLUICE_TRY(index_->size_bytes());
    const std::uint64_t tail_position = pages.back()->end_position;
    stub.index_tail =
        SLUICE_TRY(index_->read_string(tail_position, stub.index_bytes - tail_position));
    // A crash while it was sealed may have left it its spare space.
    if (const index::Summary& last = pages.back()->summary;
        last.end.offset == stub.end_offset && !last.has_loss()) {
      stub.log_bytes = std::min(stub.log_bytes, last.end.position);
    }
    const index::Arrangement arrangement(pages, stub.index_bytes);
    pieces_.assign(arrangement.pieces().begin(), arrangement.pieces().end());
    std::ranges::sort(pieces_, {}, &Piece::arranged_position);
    return {};
  }

  Result<std::size_t> read_log(std::uint64_t position, std::span<char> into) {
    if (!buffer_) buffer_ = SLUICE_TRY(io::Buffer::map(kUploadStepBytes));
    const std::uint64_t from = io::align_down(position, log_.file->alignment_bytes());
    const std::string_view read(
        buffer_->data(),
        std::min(SLUICE_TRY(log_.file->read(from, buffer_->bytes())), log_bytes_ - from));
    return read.copy(into.data(), into.size(), std::min(position - from, read.size()));
  }

  Result<std::size_t> read_index(std::uint64_t position, std::span<char> into) const {
    const Piece& piece =
        *std::prev(std::ranges::upper_bound(pieces_, position, {}, &Piece::arranged_position));
    const std::uint64_t within = position - piece.arranged_position;
    return SLUICE_TRY(index_->read(piece.position + within,
                                   into.first(std::min(into.size(), piece.size_bytes - within))));
  }

  const SegmentFile log_;
  std::uint64_t log_bytes_ = 0;
  std::unique_ptr<io::Buffer> buffer_;
  std::shared_ptr<io::File> index_;
  std::vector<Piece> pieces_;  // As they are arranged.
  std::uint64_t stub_position_ = 0;
  std::string stub_bytes_;
};

}  // namespace

Result<Stub> upload_segment(const Bucket& bucket, const SegmentContext& context, Segment& segment,
                            std::uint64_t end_offset, std::uint64_t copy_id,
                            const OnUploading& on_uploading) {
  segment.finish_sealing();
  StreamContext& stream = *context.stream;
  SegmentObject object(SLUICE_TRY(SegmentFile::open(context, segment.name())));
  const SegmentKey key{stream.id, copy_id, stream.runtime.random(), context.partition,
                       segment.name()};
  Stub stub = SLUICE_TRY(object.prepare(context, key, end_offset));
  const auto fill = [&](std::uint64_t position, std::span<char> into) -> Result<> {
    for (std::size_t done_bytes = 0; done_bytes < into.size();) {
      const std::size_t size_bytes =
          SLUICE_TRY(object.read_some(position + done_bytes, into.subspan(done_bytes)));
      SLUICE_TRY(on_uploading(size_bytes));
      done_bytes += size_bytes;
    }
    return {};
  };
  SLUICE_TRY(bucket.store.put(key.text(), object.size_bytes(), fill, bucket.stop));
  if (SLUICE_TRY(stub.is_in(bucket.store, bucket.stop))) return stub;
  return fail(ErrorCode::kUnavailable,
              "the archive does not give back " + key.text() + " as it was just stored");
}

}  // namespace sluice::engine
