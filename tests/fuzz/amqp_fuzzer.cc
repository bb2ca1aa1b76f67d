// Stores the input as a published message, which must come back byte for byte whatever it is. Then
// sends its body and headers as an appended record's, which must parse to the same.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "server/message/stored_message.h"
#include "sluice/limits.h"

namespace sluice::server {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

bool same_header(const Header& left, const Header& right) {
  const auto is_nan = [](const Header& header) {
    const auto* real = std::get_if<double>(&header.value);
    return real && std::isnan(*real);
  };
  return left == right || (is_nan(left) && is_nan(right));
}

void check_as_appended(StoredMessage record) {
  record.encoding = Encoding::kRaw;
  std::erase_if(record.headers, is_message_wrapping);
  // They travel as application properties, which cannot pass for the message's own.
  std::vector<Header> expected = record.headers;
  for (Header& header : expected) header.name = amqp::header_name_for(header.name);
  for (const auto dialect : {amqp::Dialect::kStandard, amqp::Dialect::kJavaScript}) {
    std::string message;
    record.append_message(message, dialect);
    std::vector<Header> headers;
    const auto parts = amqp::parse(message, headers);
    require(parts && parts->payload == record.body && parts->tail.empty());
    if (dialect == amqp::Dialect::kStandard) {
      require(std::ranges::equal(headers, expected, same_header));
    }
  }
}

void check(std::string_view message) {
  StoredMessage stored;
  stored.assign_message(message);
  require(stored.headers.size() <= limits::kMaxHeaders);
  for (const Header& header : stored.headers) require(header.name.size() <= limits::kMaxNameBytes);

  StoredMessage read;
  read.assign_record(stored.body, stored.encoding, stored.headers);
  std::string delivered;
  read.append_message(delivered, amqp::Dialect::kJavaScript);
  require(delivered == message);
  check_as_appended(stored);
}

}  // namespace
}  // namespace sluice::server

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sluice::server::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
