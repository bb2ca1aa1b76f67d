#include "engine/consume/live_keys.h"

#include <utility>

#include "engine/base/errors.h"

namespace sluice::engine {
namespace {

constexpr std::size_t kTombstoneBatchBytes = std::size_t{64} << 10;

// `visit` is given each record's key, and whether it is a tombstone.
template <typename Visit>
Result<> for_each_key(const Stream& stream, const Visit& visit) {
  Reader reader = SLUICE_TRY(stream.reader({.follow = false}));
  while (true) {
    const Slice slice = SLUICE_TRY(reader.next());
    if (slice.caught_up()) return {};
    for (const RecordView& record : slice) {
      visit(std::string(record.key().value_or("")), record.tombstone());
    }
  }
}

}  // namespace

Result<KeySet> live_keys(const Stream& stream) {
  KeySet keys;
  SLUICE_TRY(for_each_key(stream, [&](std::string key, bool tombstone) {
    if (tombstone) {
      keys.erase(key);
    } else {
      keys.insert(std::move(key));
    }
  }));
  return keys;
}

Result<KeySet> orphaned_keys(const Stream& copy, const Stream& source) {
  KeySet keys = SLUICE_TRY(live_keys(copy));
  if (keys.empty()) return keys;
  SLUICE_TRY(
      for_each_key(source, [&](const std::string& key, bool /*tombstone*/) { keys.erase(key); }));
  return keys;
}

Result<> delete_keys(const Stream& stream, const KeySet& keys) {
  Producer producer = SLUICE_TRY(stream.producer());
  for (auto key = keys.begin(); key != keys.end();) {
    Batch batch;
    for (; key != keys.end() && batch.size_bytes() < kTombstoneBatchBytes; ++key) {
      SLUICE_TRY(batch.add({.key = *key, .tombstone = true}));
    }
    SLUICE_TRY(producer.append(std::move(batch)));
  }
  return {};
}

}  // namespace sluice::engine
