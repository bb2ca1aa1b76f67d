#include "ingest/input/splitter.h"

namespace sluice::cli {
namespace {

class LineSplitter final : public Splitter {
 public:
  LineSplitter(InputBuffer input, std::size_t max_record_bytes)
      : input_(std::move(input)),
        max_record_bytes_(max_record_bytes),
        too_large_reason_(too_large_reason(max_record_bytes)) {}

  Outcome<Piece> next() override {
    if (in_bad_line_) {
      const std::string_view part = SLUICE_TRY(input_.take_part_of_line());
      in_bad_line_ = !part.empty() && !part.ends_with('\n');
      return Piece{.kind = Piece::Kind::kBadText, .text = part, .continues = in_bad_line_};
    }
    const InputBuffer::Line line = SLUICE_TRY(input_.peek_line(max_record_bytes_));
    if (line.size_bytes == 0) return Piece{};
    ++line_;
    if (line.too_long) {
      in_bad_line_ = true;
      return Piece{
          .kind = Piece::Kind::kBad, .line = line_, .reason = too_large_reason_, .continues = true};
    }
    input_.consume(line.size_bytes);
    return Piece{Piece::Kind::kRecord, line.text, line_, {}, !line.ended};
  }

  InputBuffer* upcoming_lines() override { return &input_; }
  void note_lines_taken(std::uint64_t count) override { line_ += count; }

 private:
  InputBuffer input_;
  std::size_t max_record_bytes_;
  std::string too_large_reason_;
  std::uint64_t line_ = 0;
  bool in_bad_line_ = false;
};

}  // namespace

std::unique_ptr<Splitter> split_lines(InputBuffer input, std::size_t max_record_bytes) {
  return std::make_unique<LineSplitter>(std::move(input), max_record_bytes);
}

}  // namespace sluice::cli
