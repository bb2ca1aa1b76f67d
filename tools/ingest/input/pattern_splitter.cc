#include "ingest/input/pattern_splitter.h"

#include "common/text.h"

namespace sluice::cli {
namespace {

// How long a record waits for more of its lines, where the input has paused.
constexpr std::chrono::seconds kJoinTime{1};

class PatternSplitter final : public Splitter {
 public:
  PatternSplitter(InputBuffer input, std::size_t max_record_bytes, LineMatcher& matcher,
                  Unmatched unmatched, EndsAfter ends_after)
      : lines_(split_lines(std::move(input), max_record_bytes)),
        max_record_bytes_(max_record_bytes),
        matcher_(matcher),
        unmatched_(unmatched),
        ends_after_(std::move(ends_after)) {}

  Outcome<Piece> next() override {
    for (;;) {
      Piece piece = SLUICE_TRY(lines_->next());
      if (piece.kind != Piece::Kind::kRecord) return piece;
      if (unmatched_ == Unmatched::kJoin) return join_to(piece);
      if (matcher_.take(piece.text) || unmatched_ == Unmatched::kKeep) {
        piece.values = matcher_.values();
        return piece;
      }
      if (piece.text.empty()) continue;
      reason_ = fmt::format(
          "{} does not match --pattern; give --unmatched join to add such lines to the record "
          "before, or --unmatched keep to store them alone",
          excerpt(piece.text));
      piece.kind = Piece::Kind::kBad;
      piece.reason = reason_;
      return piece;
    }
  }

 private:
  // Lines that come too late, or do not fit, make another record with the same fields.
  Piece join_to(Piece piece) {
    if (matcher_.matches(piece.text)) {
      head_ = piece.text;
      head_line_ = piece.line;
    }
    joined_ = piece.text;
    InputBuffer& input = *lines_->upcoming_lines();
    while (!piece.may_be_partial && !ends_after_(piece.positions, false)) {
      const InputBuffer::Line line = peek_soon(input);
      piece.continues = !line.ended;
      if (line.size_bytes == 0 || line.too_long || ends_after_(piece.positions, !line.ended) ||
          joined_.size() + 1 + line.text.size() > max_record_bytes_ ||
          matcher_.matches(line.text)) {
        break;
      }
      piece.may_be_partial = !line.ended;
      joined_.append(1, '\n').append(line.text);
      ++piece.positions;
      input.consume(line.size_bytes);
      lines_->note_lines_taken(1);
    }
    piece.text = joined_;
    piece.head = head_;
    piece.lines_after_head = piece.line + piece.positions - 1 - head_line_;
    matcher_.take(head_);
    piece.values = matcher_.values();
    return piece;
  }

  // Empty if no line comes in time. A failure is met again by the next read.
  InputBuffer::Line peek_soon(InputBuffer& input) const {
    while (!input.data().contains('\n') && input.data().size() <= max_record_bytes_ + 1) {
      if (input.is_quiet_until(std::chrono::steady_clock::now() + kJoinTime).value_or(true)) {
        return {};
      }
      const Outcome<bool> more = input.fill();
      if (!more) return {};
      if (!*more) break;
    }
    return InputBuffer::first_line(input.data(), max_record_bytes_);
  }

  std::unique_ptr<Splitter> lines_;
  const std::size_t max_record_bytes_;
  LineMatcher& matcher_;
  const Unmatched unmatched_;
  const EndsAfter ends_after_;
  std::string head_;  // The last line that matched.
  std::uint64_t head_line_ = 1;
  std::string joined_;
  std::string reason_;
};

}  // namespace

std::unique_ptr<Splitter> split_by_pattern(InputBuffer input, std::size_t max_record_bytes,
                                           LineMatcher& matcher, Unmatched unmatched,
                                           EndsAfter ends_after) {
  return std::make_unique<PatternSplitter>(std::move(input), max_record_bytes, matcher, unmatched,
                                           std::move(ends_after));
}

}  // namespace sluice::cli
