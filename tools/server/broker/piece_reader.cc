#include "server/broker/piece_reader.h"

#include <poll.h>

#include <algorithm>

#include "io/support/try.h"

namespace sluice::server {
namespace {

// A piece gets no further chunk once it has this much.
constexpr std::size_t kPieceBytes = std::size_t{384} << 10;
// Usually enough for the last.
constexpr std::size_t kOvershootBytes = std::size_t{128} << 10;
constexpr std::size_t kFramingGuessBytes = 16;

std::size_t guess_bytes(std::span<const RecordView> records) {
  std::size_t total_bytes = 0;
  for (auto record = records.begin(); record != records.end() && total_bytes < kPieceBytes;
       ++record) {
    total_bytes += record->body().size() + kFramingGuessBytes;
  }
  return total_bytes < kPieceBytes ? total_bytes + 8 * kFramingGuessBytes
                                   : total_bytes + kOvershootBytes;
}

}  // namespace

Result<std::shared_ptr<const Piece>> PieceReader::next(const Wanted& wanted) {
  if (!reader_) SLUICE_TRY(open(wanted));
  if (!slice_ || is_caught_up()) fetch();
  if (!*slice_) return std::unexpected(slice_->error());
  // The client is to hear of missed deletions now or never, so it gets an answer even so.
  if (is_caught_up() && !wanted.is_bare_offset) return nullptr;

  auto piece = std::make_shared<Piece>(Piece{.from = wanted.position, .to = wanted.position});
  if (is_caught_up()) return piece;
  const Slice& slice = **slice_;
  piece->kind = slice.kind();
  piece->loss = slice.loss();
  encode(wanted, *piece);
  piece->to = slice.position();
  if (unsent_.empty()) {
    fetch();  // A reader that finds itself at the end gives up its buffers.
  } else {
    piece->to.offset = std::min(unsent_.front().offset(), wanted.end_offset);
  }
  return piece;
}

Result<> PieceReader::open(const Wanted& wanted) {
  ReaderOptions options{.from = From::offset(wanted.position.offset),
                        .filter = recipe_->selection.filter(),
                        .partitions = {wanted.position.partition}};
  if (!wanted.is_bare_offset) options.resume = {wanted.position};
  Reader reader = SLUICE_TRY(stream_.reader(options));
  descriptor_ = SLUICE_TRY(reader.descriptor());
  reader_ = std::move(reader);
  return {};
}

// Waits for the device, unlike try_next, and at the end arms the descriptor, unlike next.
void PieceReader::fetch() {
  slice_.reset();
  while (true) {
    const Result<Slice>& slice = slice_.emplace(reader_->try_next());
    unsent_ = slice ? slice->records() : std::span<const RecordView>();
    if (!slice || slice->kind() != Slice::Kind::kPending) return;
    pollfd wanted{.fd = descriptor_, .events = POLLIN};
    ::poll(&wanted, 1, -1);
  }
}

void PieceReader::encode(const Wanted& wanted, Piece& piece) {
  const Selection& selection = recipe_->selection;
  const auto is_kept = [&](const RecordView& record) { return selection.keeps(record); };
  std::span<const RecordView> rest(
      unsent_.begin(),
      std::ranges::lower_bound(unsent_, wanted.end_offset, {}, &RecordView::offset));
  piece.bytes.reserve(guess_bytes(rest));
  for (std::span<const RecordView> kept; piece.bytes.size() < kPieceBytes;) {
    if (kept.empty()) {
      rest = {std::ranges::find_if(rest, is_kept), rest.end()};
      if (rest.empty()) break;
      kept = {rest.begin(),
              selection.keeps_all() ? rest.end() : std::ranges::find_if_not(rest, is_kept)};
    }
    const std::size_t position = piece.bytes.size();
    const std::size_t count = recipe_->framing.add_chunk(
        kept, wanted.follows_missed_deletions && piece.chunks.empty(), piece.bytes);
    piece.chunks.push_back({kept.front().offset(), kept[count - 1].offset() + 1, position,
                            piece.bytes.size() - position});
    kept = kept.subspan(count);
    rest = rest.subspan(count);
  }
  unsent_ = {rest.begin(), unsent_.end()};
}

}  // namespace sluice::server
