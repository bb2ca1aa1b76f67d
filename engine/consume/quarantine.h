// Setting aside a record that a consumer cannot deal with.
#pragma once

#include <cstdint>
#include <string_view>

#include "sluice/consumer.h"

namespace sluice::engine {

struct Poison {
  std::string_view consumer;
  RecordView record;
  std::uint32_t partition = 0;
  std::uint32_t tries = 0;
  std::string_view reason;
  bool may_be_there = false;  // An earlier attempt to set it aside may have got that far.
};

// Makes the stream if it is missing, and refuses one that could not take any record of `source`.
Result<> prepare_quarantine(const Quarantine& quarantine, const Stream& source);

// Returns once the record is on disk. Fails with kInUse while the stream has another writer.
Result<> put_in_quarantine(const Quarantine& quarantine, const Stream& source,
                           const Poison& poison);

}  // namespace sluice::engine
