#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "server/message/amqp.h"
#include "sluice/record.h"

namespace sluice::server::rabbit_stream {

// Makes the chunks of Deliver frames. They say nothing of the subscription, so any can send them.
struct ChunkEncoder {
  // As Framing::add_chunk. It takes records as long as their offsets follow each other.
  std::size_t add_chunk(std::span<const RecordView> records, bool follows_missed_deletions,
                        std::string& out) const;

  amqp::Dialect dialect = amqp::Dialect::kStandard;
  std::size_t max_chunk_bytes = 0;  // Unless it has only one message.
  bool is_compacted = false;
};

}  // namespace sluice::server::rabbit_stream
