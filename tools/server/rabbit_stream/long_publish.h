#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <optional>
#include <string>
#include <string_view>

#include "server/rabbit_stream/request.h"

namespace sluice::server::rabbit_stream {

// Cuts a Publish frame that is too large to hold into parts, as it arrives. The Python client puts
// all that it was given in half a second into one frame, and does not report a frame's refusal.
class LongPublish {
 public:
  // The frame's size, key, version, publisher and count of entries.
  static constexpr std::size_t kHeadingBytes = 13;

  struct Part {
    std::size_t bytes = 0;  // Of the input. Zero if more must arrive first.
    Entries entries;        // Empty for the bytes of an entry that is passed over.
    // Of an entry that is too large to hold, with the first of its parts.
    std::optional<std::uint64_t> refused_id;
    // Without `bytes`: the size of the entry that has begun to arrive, if that is known.
    std::size_t awaited_bytes = 0;
  };

  // Errors say what is wrong with the frame.
  static std::expected<LongPublish, std::string> begin(std::string_view heading,
                                                       std::size_t max_entry_bytes);

  std::uint8_t publisher() const { return publisher_; }
  bool is_complete() const { return bytes_left_ == 0; }
  // `input` starts where the last part ended, and may go on past the frame.
  std::expected<Part, std::string> take_part(std::string_view input);

 private:
  LongPublish() = default;

  std::size_t max_entry_bytes_ = 0;
  std::uint8_t publisher_ = 0;
  bool with_filter_values_ = false;
  std::size_t bytes_left_ = 0;
  std::uint32_t entries_left_ = 0;
  std::size_t bytes_to_pass_ = 0;
};

}  // namespace sluice::server::rabbit_stream
