// What deduplication remembers. Stored as a list of marks; of two with one name, the later holds.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "io/bytes.h"

namespace sluice::engine {

struct Mark {
  std::uint64_t publishing_id = 0;
  std::uint64_t token = 0;
};

using ProducerTable = std::map<std::string, Mark, std::less<>>;

inline void encode_mark(std::string_view name, Mark mark, std::string& to) {
  io::append_counted<std::uint8_t>(to, name);
  to += io::bytes_of(mark);
}

inline std::string encode_marks(const ProducerTable& table) {
  std::string bytes;
  for (const auto& [name, mark] : table) encode_mark(name, mark, bytes);
  return bytes;
}

inline void apply_marks(std::string_view bytes, ProducerTable& table) {
  for (io::ByteReader reader(bytes); !reader.empty();) {
    const std::string_view name = reader.take_counted<std::uint8_t>();
    const auto mark = reader.take<Mark>();
    if (reader.ok()) table.insert_or_assign(std::string(name), mark);
  }
}

}  // namespace sluice::engine
