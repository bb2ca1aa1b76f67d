#pragma once

#include <cstdint>
#include <functional>

#include "engine/directory/stream_context.h"
#include "engine/guest/protocol.h"

namespace sluice::engine {

using OpenAsWriter = std::function<Result<Stream>()>;

// Has the stream's writer make the call. If there is none, or it goes during a short call, the
// call is made through the next one, or as the writer itself.
Result<std::uint64_t> call_writer(const StreamContext& stream, const OpenAsWriter& open_as_writer,
                                  const AdminCall& call, const OnProgress& on_progress);

// Fails with kInUse unless the writer lets its guests do that.
Result<> have_writer_remove(const Layout& layout);

}  // namespace sluice::engine
