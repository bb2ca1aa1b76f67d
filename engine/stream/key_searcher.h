#pragma once

#include <cstdint>
#include <memory>

#include "engine/partition/stream_log.h"
#include "engine/read/read_pool.h"
#include "engine/write/key_search.h"

namespace sluice::engine {

// Answers a search from the partition's confirmed records.
void search_keys(const std::shared_ptr<StreamLog>& log, ReadPool& pool, std::uint32_t partition,
                 KeySearch& search) noexcept;

}  // namespace sluice::engine
