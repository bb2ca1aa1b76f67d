#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ingest/input/byte_source.h"
#include "ingest/input/input_buffer.h"

namespace sluice::cli {

inline constexpr std::string_view kUtf8ByteOrderMark = "\xEF\xBB\xBF";

// The text in `source`, going by its first bytes: gzip or zstd is unpacked (one layer), UTF-16 or
// UTF-32 with a byte-order mark becomes UTF-8, and the mark is dropped. Text with no mark is in
// the encoding `unmarked`, or without one passes as it is. Archives and other compression formats
// are refused by name.
[[nodiscard]] Outcome<InputBuffer> decode(std::unique_ptr<ByteSource> source,
                                          const std::string& unmarked = {});

bool is_known_encoding(const std::string& name);

// By the first bytes of a file.
bool is_compressed(std::string_view start);

// Fails if `source` is gzip or zstd that is damaged or cut short. Their checksums come last, so
// this unpacks all of it. `on_progress` is given the bytes unpacked so far.
[[nodiscard]] Outcome<> check_compressed(std::unique_ptr<ByteSource> source,
                                         const std::function<void(std::uint64_t)>& on_progress);

}  // namespace sluice::cli
