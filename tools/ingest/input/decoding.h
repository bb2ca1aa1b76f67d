#pragma once

#include <memory>
#include <string_view>

#include "ingest/input/byte_source.h"
#include "ingest/input/input_buffer.h"

namespace sluice::cli {

inline constexpr std::string_view kUtf8ByteOrderMark = "\xEF\xBB\xBF";

// The text in `source`, going by its first bytes: gzip or zstd is unpacked (one layer), UTF-16 or
// UTF-32 with a byte-order mark becomes UTF-8, and the mark is dropped. Other bytes pass as they
// are. Archives and other compression formats are refused by name.
[[nodiscard]] Outcome<InputBuffer> decode(std::unique_ptr<ByteSource> source);

}  // namespace sluice::cli
