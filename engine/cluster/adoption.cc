#include "engine/cluster/adoption.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "engine/cluster/failure.h"
#include "engine/cluster/stream_plans.h"
#include "io/support/try.h"
#include "sluice/positions.h"

namespace sluice::cluster {
namespace {

Result<> store_and_wait(OffsetClient& client, std::span<const ConsumerInfo> consumers) {
  constexpr std::chrono::seconds kPatience{30};  // A node that has stopped calls nothing back.
  struct Progress {
    std::mutex mutex;
    std::condition_variable has_changed;
    std::size_t answers = 0;
    Result<> outcome;
  };
  const auto progress = std::make_shared<Progress>();
  for (const auto& [name, position, lag, active, damaged] : consumers) {
    client.store({position.stream_id, position.partition, name}, position.offset,
                 [progress](const Result<>& stored) {
                   const std::scoped_lock lock(progress->mutex);
                   if (!stored) progress->outcome = stored;
                   ++progress->answers;
                   progress->has_changed.notify_one();
                 });
  }
  std::unique_lock lock(progress->mutex);
  const auto has_all = [&] { return progress->answers == consumers.size(); };
  if (!progress->has_changed.wait_for(lock, kPatience, has_all)) return stopped_failure();
  return progress->outcome;
}

Result<> import_offsets(OffsetClient& client, const Stream& stream) {
  constexpr std::size_t kStoresAtOnce = OffsetRequest::kMaxKeys / 4;
  std::vector<ConsumerInfo> all = SLUICE_TRY(consumers(stream));
  std::erase_if(all, [](const ConsumerInfo& consumer) { return consumer.damaged; });
  for (std::span<const ConsumerInfo> rest = all; !rest.empty();) {
    const std::size_t count = std::min(rest.size(), kStoresAtOnce);
    SLUICE_TRY(store_and_wait(client, rest.first(count)));
    rest = rest.subspan(count);
  }
  return {};
}

// A node that runs, and above all one that has just started, is about to do its deletions.
Result<> await_deletions(Runner& runner, std::uint64_t stream_id) {
  constexpr int kMaxLooks = 100;
  constexpr std::chrono::milliseconds kPause{50};
  for (int looks = 0; looks < kMaxLooks; ++looks) {
    const Catalog catalog = SLUICE_TRY(read_catalog(runner.etcd()));
    const NodeNames up = runner.views()->up_nodes();
    const auto is_up = [&](const std::string& node) { return has_node(up, node); };
    if (std::ranges::none_of(catalog.nodes_yet_to_delete(stream_id), is_up)) break;
    std::this_thread::sleep_for(kPause);
  }
  return {};
}

// The mark lasts until the stream's record is put. So a directory that is replicated and has the
// mark has never been one replica among others, and has every record.
Result<Plan> plan_adoption_mark(const Catalog& catalog, const NewStream& wanted, bool is_plain) {
  SLUICE_TRY(plan_create(catalog, {}, wanted));
  const std::string key = adoption_key(wanted.id);
  const auto mark = catalog.adoptions.find(key);
  if (mark != catalog.adoptions.end() && mark->second == wanted.origin) return Plan{};
  if (is_plain) {
    return Plan{{.conditions = {{stream_key(wanted.name), 0}}, .puts = {{key, wanted.origin}}}};
  }
  return failure(ErrorCode::kInvalidArgument,
                 in_quotes(wanted.name) +
                     " is a replica of a stream that etcd does not know, and may lack confirmed "
                     "records; restore etcd, or copy the records to a plain stream");
}

}  // namespace

Result<> adopt_stream(const Engine& engine, Runner& runner, const std::string& name,
                      std::optional<std::uint32_t> replicas) {
  SLUICE_TRY(check_host_stream_name(name));
  if (replicas) SLUICE_TRY(check_replica_count(*replicas));
  SLUICE_TRY(runner.refresh());
  const std::string& node = runner.options().node;
  const std::filesystem::path directory = runner.options().directory / name;

  NewStream wanted{.name = name, .placement = {.replicas = replicas}, .origin = node};
  bool is_plain = false;
  {
    const Views::StreamView known = runner.views()->stream(name);
    const Result<Stream> found = engine.open(directory, {.read_only = true});
    if (known && (!found || found->id() == known->id)) return {};
    const Stream stream = SLUICE_TRY(found);
    wanted.id = stream.id();
    wanted.config = stream.config();
    is_plain = !is_replicated(stream);
  }
  const auto is_open_here = [&](const ClusterNode& each) {
    return each.name == node && !each.is_drained;
  };
  if (std::ranges::any_of(runner.views()->nodes(), is_open_here)) wanted.placement.leader = node;

  SLUICE_TRY(await_deletions(runner, wanted.id));
  SLUICE_TRY(carry_out(runner.etcd(), [&](const Catalog& catalog) {
    return plan_adoption_mark(catalog, wanted, is_plain);
  }));
  // Offsets carry this node's revision, which must show the mark, or they look like a deleted
  // stream's.
  SLUICE_TRY(runner.refresh());
  {
    const Stream stream = SLUICE_TRY(open_replicated(engine, directory));
    wanted.config = stream.config();
    SLUICE_TRY(import_offsets(runner.offsets(), stream));
    SLUICE_TRY(stream.close());
  }
  SLUICE_TRY(carry_out(runner.etcd(), [&](const Catalog& catalog) {
    return plan_create(catalog, runner.views()->up_nodes(), wanted);
  }));
  return runner.refresh();
}

}  // namespace sluice::cluster
