#include "engine/remote/stub.h"

#include "engine/base/errors.h"
#include "engine/directory/files.h"
#include "io/envelope.h"

namespace sluice::engine {

template <>
struct Fields<Stub> {
  static auto of(auto& stub) {
    return std::tie(stub.key, stub.end_offset, stub.log_bytes, stub.index_bytes, stub.log_head,
                    stub.index_tail);
  }
};

namespace {

constexpr io::EnvelopeKind kStubKind{"SLUICEsb"};
constexpr std::uint64_t kMaxObjectPartBytes = std::uint64_t{1} << 40;

}  // namespace

Result<Stub> Stub::parse(std::string_view bytes, const std::string& origin) {
  const auto stored = io::unwrap_either(kStubKind, bytes, bytes.size() / 2);
  if (!stored && stored.error() == io::EnvelopeFault::kTooNew) return too_new(origin);
  Stub stub;
  if (stored && FieldReader(stored->payload).take(stub) && stub.log_bytes < kMaxObjectPartBytes &&
      stub.index_bytes < kMaxObjectPartBytes && stub.log_head.size() <= stub.log_bytes &&
      stub.index_tail.size() <= stub.index_bytes) {
    return stub;
  }
  return fail(ErrorCode::kDamaged, origin +
                                       " is damaged, so that archived segment cannot be found; "
                                       "take the file from a stream restored from the archive");
}

Result<std::optional<Stub>> Stub::read(io::Disk& disk, const std::string& path) {
  const auto bytes = SLUICE_TRY(read_if_present(disk, path, kMaxStubBytes));
  if (!bytes) return std::nullopt;
  Result<Stub> stub = parse(*bytes, path);
  if (!stub && stub.error().code == ErrorCode::kDamaged) return Stub{.damage = stub.error()};
  return SLUICE_TRY(std::move(stub));
}

Result<bool> Stub::is_in(ObjectStore& store, const std::stop_token& stop) const {
  if (damage) return false;
  const std::string expected = encode();
  std::string found(expected.size() + 1, '\0');
  Result<std::size_t> size_bytes = store.get(key.text(), position_in_object(), found, stop);
  if (!size_bytes && size_bytes.error().code == ErrorCode::kNotFound) return false;
  found.resize(SLUICE_TRY(std::move(size_bytes)));
  return found == expected;
}

std::string Stub::encode() const {
  FieldWriter fields;
  fields.put(*this);
  return io::wrap_twice(kStubKind, fields.bytes(), io::kEnvelopeBytes + fields.bytes().size());
}

}  // namespace sluice::engine
