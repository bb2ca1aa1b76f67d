#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/input/csv_splitter.h"
#include "ingest/input/decoding.h"
#include "ingest/input/splitter.h"

namespace sluice::cli::test {

// Delivers borrowed bytes, at most `read_bytes` at a time.
class MemorySource final : public ByteSource {
 public:
  MemorySource(std::string_view bytes, std::size_t read_bytes)
      : rest_(bytes), read_bytes_(read_bytes) {}

  Outcome<std::size_t> read(std::span<char> into) override {
    const std::size_t size = rest_.copy(into.data(), std::min(into.size(), read_bytes_));
    rest_.remove_prefix(size);
    return size;
  }

 private:
  std::string_view rest_;
  std::size_t read_bytes_;
};

// Everything that a splitter made of an input.
struct Split {
  struct Bad {
    std::uint64_t line = 0;
    std::string text;
    std::string reason;
    friend bool operator==(const Bad&, const Bad&) = default;
  };
  std::vector<std::string> records;
  std::vector<std::uint64_t> lines;  // Of the records.
  std::vector<Bad> bad;
  std::vector<std::string> notices;
  std::string failure;
};

struct SplitOptions {
  bool lines = false;
  JsonLayout layout;
  std::optional<CsvLayout> csv;
  std::size_t max_record_bytes = std::size_t{1} << 20;
  std::size_t read_bytes = std::size_t{1} << 20;
};

inline Outcome<> split_into(Split& result, std::string_view bytes, const SplitOptions& options) {
  JsonParser parser;
  InputBuffer input = SLUICE_TRY(decode(std::make_unique<MemorySource>(bytes, options.read_bytes)));
  std::unique_ptr<Splitter> splitter;
  if (options.csv) {
    const CsvSample sample = SLUICE_TRY(take_csv_sample(input, *options.csv));
    splitter =
        SLUICE_TRY(split_csv(std::move(input), sample, options.max_record_bytes, *options.csv, {}));
  } else if (options.lines) {
    splitter = split_lines(std::move(input), options.max_record_bytes);
  } else {
    splitter = split_json(std::move(input), options.max_record_bytes, parser, options.layout);
  }
  for (;;) {
    const Piece piece = SLUICE_TRY(splitter->next());
    if (piece.kind == Piece::Kind::kEnd) return {};
    if (piece.kind == Piece::Kind::kRecord) {
      result.records.emplace_back(piece.text);
      result.lines.push_back(piece.line);
    } else if (piece.kind == Piece::Kind::kNotice) {
      result.notices.emplace_back(piece.reason);
    } else if (piece.kind == Piece::Kind::kBadText) {
      result.bad.back().text += piece.text;
    } else {
      result.bad.push_back({piece.line, std::string(piece.text), std::string(piece.reason)});
    }
  }
}

inline Split split(std::string_view bytes, const SplitOptions& options = {}) {
  Split result;
  if (const Outcome<> done = split_into(result, bytes, options); !done) {
    result.failure = done.error().message;
  }
  return result;
}

}  // namespace sluice::cli::test
