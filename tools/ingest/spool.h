#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "common/outcome.h"

namespace sluice::cli {

// Holds records back, in any number, in a nameless file in $TMPDIR that is made on first use.
class Spool {
 public:
  struct Entry {
    std::uint64_t publishing_id = 0;
    std::uint64_t token = 0;
    std::string_view body;
    std::optional<std::string_view> head;  // These two are a Piece's.
    std::uint64_t lines_after_head = 0;
  };

  [[nodiscard]] Outcome<> push(const Entry& entry);
  // Visits every entry in order, and leaves the spool empty.
  [[nodiscard]] Outcome<> drain(const std::function<Outcome<>(const Entry&)>& visit);

 private:
  struct Closer {
    void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
  };
  Outcome<> create();

  std::unique_ptr<std::FILE, Closer> file_;
  std::uint64_t entries_ = 0;
};

}  // namespace sluice::cli
