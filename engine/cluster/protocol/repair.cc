#include "engine/cluster/protocol/repair.h"

#include <utility>

#include "engine/cluster/protocol/timing.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

constexpr std::size_t kFetchBytes = std::size_t{256} << 10;

using Wanted = Result<std::optional<OffsetRange>>;

}  // namespace

Repair::Repair(PartitionContext& context, std::uint64_t damaged_offset) : context_(context) {
  const auto begin = [mender = mender_, damaged_offset](const Replica& replica) -> Wanted {
    *mender = SLUICE_TRY(replica.mend(damaged_offset));
    return (*mender)->advance();
  };
  context_.run(context_.repairs, life_, begin, [this](Wanted wanted) { go_on(std::move(wanted)); });
}

void Repair::go_on(Wanted wanted) {
  if (!wanted) {
    outcome_ = std::unexpected(std::move(wanted.error()));
  } else if (*wanted) {
    wanted_ = *wanted;
    next_fetch_ = {};
  } else {
    outcome_.emplace();
    if (has_fetched_) ++context_.node.counters.mended_segments;
  }
}

void Repair::review() {
  if (!wanted_ || context_.now() < next_fetch_) return;
  const NodeNames& members = context_.plan().members;
  // The last one has not answered, or has not got them.
  if (next_fetch_ != Uptime()) ++source_;
  next_fetch_ = context_.now() + timing::kAfterFailure;
  for (std::size_t tries = 0; tries < members.size(); ++tries, ++source_) {
    const std::string& member = members[source_ % members.size()];
    if (member == context_.own_name() || !context_.node.peers.is_up(member)) continue;
    context_.send(member, Fetch{wanted_->first, wanted_->next});
    return;
  }
}

void Repair::take(const Fetched& fetched, std::shared_ptr<const std::string> body) {
  if (!wanted_ || fetched.first_offset != wanted_->first) return;
  wanted_.reset();
  has_fetched_ |= body != nullptr;
  const auto take_in = [mender = mender_,
                        parcel = Parcel{fetched.first_offset, fetched.end_offset, false,
                                        std::move(body)}](const Replica&) -> Wanted {
    SLUICE_TRY(parcel.bytes ? (*mender)->take(parcel) : (*mender)->trim(parcel.end_offset));
    return (*mender)->advance();
  };
  context_.run(context_.repairs, life_, take_in,
               [this](Wanted wanted) { go_on(std::move(wanted)); });
}

void serve_fetch(PartitionContext& context, const Life& owner, const std::string& peer,
                 const Fetch& fetch) {
  context.run(
      context.reads, owner,
      [fetch, stream = *context.open_stream,
       number = context.number](const Replica& replica) -> Result<Parcel> {
        const OffsetRange held = SLUICE_TRY(stream.offsets(number));
        if (fetch.first_offset < held.first) return Parcel{fetch.first_offset, held.first};
        return replica.read_committed({fetch.first_offset, fetch.end_offset}, kFetchBytes);
      },
      [&context, peer](const Result<Parcel>& parcel) {
        if (!parcel) return;
        context.send(peer, Fetched{parcel->first_offset, parcel->end_offset}, parcel->bytes);
      });
}

}  // namespace sluice::cluster
