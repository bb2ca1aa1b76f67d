#include "tests/simulation/cluster_schedule.h"

#include <algorithm>
#include <deque>
#include <stdexcept>

#include "tests/simulation/cluster_clients.h"

namespace sluice::test {
namespace {

using cluster::has_node;
using cluster::Register;

constexpr std::uint64_t kReplicatedId = 7;
constexpr const char* kReplicatedName = "s";
constexpr io::Duration kTimeToHeal = std::chrono::seconds(90);

class ClusterSchedule {
 public:
  ClusterSchedule(std::uint64_t seed, ClusterCounts& counts)
      : dice_(seed), counts_(counts), world_(dice_, dice_.pick({3, 3, 5}), counts.network) {}

  ~ClusterSchedule() {
    for (SimulatedNode& machine : world_.machines) machine.kill();
  }

  void run() {
    create_stream();
    for (SimulatedNode& machine : world_.machines) {
      machine.on_kill = [this, &machine] {
        for (ClusterClients& each : clients_) each.disconnect(machine);
        counts_.mended_segments += machine.node().counters().mended_segments;
      };
      if (dice_.percent(95)) machine.start();
    }
    if (dice_.percent(70)) {
      world_.weather = {dice_.pick<std::uint64_t>({0, 2, 15}), dice_.pick<std::uint64_t>({0, 10}),
                        dice_.pick<std::uint64_t>({0, 3, 20}), dice_.pick<std::uint64_t>({0, 25}),
                        dice_.pick<std::uint64_t>({0, 10})};
    }
    for (auto left = dice_.between(4, 12); left > 0; --left) {
      for (auto uses = dice_.between(1, 4); uses > 0; --uses) {
        world_.run_for(std::chrono::milliseconds(dice_.pick({0, 2, 20, 100, 600})));
        for (SimulatedNode& machine : world_.machines) use(machine);
      }
      world_.run_for(std::chrono::microseconds(dice_.pick({0, 300, 1000, 5000})));
      cause_fault();
    }
    if (loss_ == Loss::kRot) rot(victim());
    heal_and_check();
  }

 private:
  void create_stream() {
    config_.partitions = dice_.pick<std::uint32_t>({1, 1, 1, 2});
    config_.segment_bytes = dice_.pick<std::uint64_t>({4096, 4096, 16'384, 1 << 20});
    config_.compression = dice_.pick({Compression::kNone, Compression::kNone, Compression::kLz4});
    loss_ = dice_.pick({Loss::kWipes, Loss::kWipes, Loss::kRot, Loss::kRecoveries, Loss::kNone});
    // After a recovery, the ids that are left must tell what to send again.
    if (loss_ != Loss::kRecoveries) {
      config_.compact = dice_.percent(loss_ == Loss::kRot ? 50 : 25);
      config_.tombstone_grace = {};
      if (dice_.percent(20)) config_.max_bytes = limits::kMinRetainedBytes;
    }
    if (!config_.compact && dice_.percent(20)) {
      config_.archive = "sim://archive";
      config_.archive_delay = std::chrono::seconds(1);
      config_.local_max_age = std::chrono::seconds(1);
      world_.store->failure_percent = dice_.pick<std::uint64_t>({0, 5});
    }
    const auto size = static_cast<std::uint32_t>(world_.names.size());
    record_ = {kReplicatedId, *encode_config(config_), 0, world_.names,
               dice_.pick({3U, size, size})};
    world_.apply({.puts = {{cluster::stream_key(kReplicatedName), encode_record(record_)}}});
    for (std::uint32_t number = 0; number < config_.partitions; ++number) {
      clients_.emplace_back(world_, number, config_);
    }
  }

  Register plan_of(std::uint32_t partition) const {
    const cluster::Entry entry = world_.etcd.get(cluster::register_key(kReplicatedId, partition));
    return entry.value ? *cluster::decode_register(*entry.value)
                       : record_.first_register(partition);
  }

  static std::optional<ClusterStream> view_of(SimulatedNode& machine) {
    if (!machine.is_running() || machine.is_paused()) return std::nullopt;
    std::optional<ClusterStream> view = machine.node().describe(kReplicatedName);
    return view && view->stream ? view : std::nullopt;
  }

  void use(SimulatedNode& machine) {
    const std::optional<ClusterStream> view = view_of(machine);
    for (std::uint32_t number = 0; view && number < clients_.size(); ++number) {
      if (dice_.percent(view->partitions[number].is_led_here ? 90 : 3)) {
        clients_[number].publish(machine, *view->stream, /*has_news=*/true);
      }
      const bool may_show_what_was_given_up =
          loss_ == Loss::kRecoveries && !view->partitions[number].is_readable_here;
      if (dice_.percent(8) && !may_show_what_was_given_up)
        clients_[number].read_some(*view->stream);
      clients_[number].check_callbacks();
    }
  }

  // Null unless partition 0 has one that serves.
  SimulatedNode* serving_leader() {
    const std::string leader = plan_of(0).leader;
    if (leader.empty()) return nullptr;
    SimulatedNode& machine = world_.machines[leader[0] - 'a'];
    const std::optional<ClusterStream> view = view_of(machine);
    return view && view->partitions[0].is_led_here ? &machine : nullptr;
  }

  // The others see its connections close, while it goes on as if nothing had happened.
  void depose_while_busy() {
    SimulatedNode* const leader = serving_leader();
    if (leader == nullptr) return;
    leader->reaches_etcd = false;
    for (SimulatedNode& other : world_.machines) {
      if (&other == leader) continue;
      if (dice_.percent(50)) world_.cut_links.emplace(leader->name(), other.name());
      other.after({}, [&other, leader] { other.node().note_disconnected(leader->name()); });
    }
    for (int left = 10; left > 0; --left) {
      world_.run_for(std::chrono::microseconds(dice_.between(100, 800)));
      if (const auto view = view_of(*leader)) clients_[0].publish(*leader, *view->stream, true);
    }
  }

  // Each leader writes what no other gets, or lets its readers see what it has inherited, and dies.
  void pass_the_lead_around() {
    end_some_faults();
    const SimulatedNode* last = nullptr;
    for (auto left = dice_.between(2, 4); left > 0; --left) {
      for (SimulatedNode& machine : world_.machines) {
        if (&machine != last) machine.start();
      }
      for (int waits = 0; waits < 100 && serving_leader() == nullptr; ++waits) {
        world_.run_for(std::chrono::milliseconds(20));
      }
      SimulatedNode* const leader = serving_leader();
      if (leader == nullptr) return;
      clients_[0].read_some(*view_of(*leader)->stream);
      if (dice_.percent(70)) {
        for (const std::string& peer : world_.names) world_.cut_links.emplace(leader->name(), peer);
        clients_[0].publish(*leader, *view_of(*leader)->stream, /*has_news=*/true);
        world_.run_for(std::chrono::milliseconds(10));
      }
      leader->kill();
      world_.cut_links.clear();
      last = leader;
    }
  }

  SimulatedNode& any_machine() { return world_.machines[dice_.below(world_.machines.size())]; }
  std::uint32_t any_partition() { return static_cast<std::uint32_t>(dice_.below(clients_.size())); }

  SimulatedNode& victim() {
    const std::string leader = plan_of(any_partition()).leader;
    return leader.empty() || dice_.percent(45) ? any_machine() : world_.machines[leader[0] - 'a'];
  }

  void cause_fault() {
    SimulatedNode& machine = victim();
    const std::uint64_t roll = dice_.below(100);
    if (roll < 7) {
      machine.kill();
    } else if (roll < 19) {
      cut_power(machine);
    } else if (roll < 24) {
      ++counts_.pauses;
      if (machine.is_running()) machine.pause_for(std::chrono::milliseconds(dice_.below(4000)));
    } else if (roll < 35) {
      cut_links(machine);
    } else if (roll < 38) {
      machine.reaches_etcd = !machine.reaches_etcd;
    } else if (roll < 44) {
      machine.disk().faults = {.failed_write = dice_.pick<std::uint64_t>({0, 100}),
                               .short_transfer = 100,
                               .failed_flush = dice_.pick<std::uint64_t>({0, 200})};
    } else if (roll < 53) {
      if (loss_ == Loss::kWipes) wipe(machine);
      if (loss_ == Loss::kRot) rot(machine);
      if (loss_ == Loss::kRecoveries) recover();
    } else if (roll < 64) {
      change_plan();
    } else if (roll < 74) {
      depose_while_busy();
    } else if (roll < 82) {
      pass_the_lead_around();
    } else if (roll < 88) {
      world_.run_for(std::chrono::milliseconds(2500));
    } else {
      end_some_faults();
    }
    for (SimulatedNode& each : world_.machines) {
      if (dice_.percent(30)) each.start();
    }
  }

  void cut_power(SimulatedNode& machine) {
    ++counts_.power_cuts;
    if (dice_.percent(25)) {
      for (SimulatedNode& each : world_.machines) each.cut_power();
    } else if (dice_.percent(50) && machine.is_running()) {
      machine.disk().faults.calls_until_stop = dice_.between(1, 40);
    } else {
      machine.cut_power();
    }
  }

  void cut_links(SimulatedNode& machine) {
    ++counts_.cut_links;
    const std::uint64_t ways = dice_.between(1, 3);
    const auto chance = dice_.pick<std::uint64_t>({50, 100});
    for (const std::string& peer : world_.names) {
      if (!dice_.percent(chance)) continue;
      if ((ways & 1) != 0) world_.cut_links.emplace(machine.name(), peer);
      if ((ways & 2) != 0) world_.cut_links.emplace(peer, machine.name());
    }
    if (dice_.percent(50)) machine.reaches_etcd = false;
  }

  void end_some_faults() {
    world_.cut_links.clear();
    for (SimulatedNode& machine : world_.machines) {
      machine.reaches_etcd = true;
      if (machine.is_running()) machine.disk().faults = {};
    }
  }

  static bool is_whole(SimulatedNode& machine, std::uint32_t partition) {
    return machine.is_running() &&
           std::ranges::any_of(machine.node().report(), [&](const cluster::ReplicaReport& each) {
             return each.partition == partition && each.is_whole;
           });
  }

  void wipe(SimulatedNode& machine) {
    for (std::uint32_t number = 0; number < clients_.size(); ++number) {
      const Register plan = plan_of(number);
      for (SimulatedNode& other : world_.machines) {
        if (&other != &machine && plan.is_held_by(other.name()) && !is_whole(other, number)) return;
      }
    }
    ++counts_.wiped_disks;
    machine.wipe_disk();
  }

  // With one member. The other nodes die, and may come back with all that they had.
  void recover() {
    Register plan = plan_of(0);
    SimulatedNode& survivor =
        world_.machines[plan.members[dice_.below(plan.members.size())][0] - 'a'];
    if (!view_of(survivor) || plan.is_recovering) return;
    for (SimulatedNode& machine : world_.machines) {
      if (&machine != &survivor) machine.kill();
    }
    world_.run_for(std::chrono::seconds(5));
    const std::optional<ClusterStream> view = view_of(survivor);
    plan = plan_of(0);
    if (!view || !has_node(plan.members, survivor.name()) || plan.members.size() == 1) return;
    const auto reports = survivor.node().report();
    if (reports.empty() || reports.front().partition != 0) return;
    ++counts_.recoveries;
    clients_[0].forget_from(reports.front().committed_offset);
    plan.recover_with({survivor.name()});
    if (dice_.percent(70)) plan.next_members = world_.names;
    world_.apply({.puts = {{cluster::register_key(kReplicatedId, 0), encode_record(plan)}}});
  }

  // One byte of a segment that is not the last.
  void rot(SimulatedNode& machine) {
    if (rotten_ != nullptr && rotten_ != &machine) return;
    const std::string directory = std::string(SimulatedNode::kDirectory) + "/s/partition-0/";
    std::vector<std::string> logs = machine.disk()
                                        .list(directory.substr(0, directory.size() - 1))
                                        .value_or(std::vector<std::string>());
    std::erase_if(logs, [](const std::string& name) { return !name.ends_with(".log"); });
    std::ranges::sort(logs);
    if (logs.size() < 2 || logs.front().substr(0, 20) == logs.back().substr(0, 20)) return;
    const auto file =
        machine.disk().open(directory + logs.front(), io::Access::kWrite, io::Caching::kCached);
    if (!file) return;
    const std::size_t position = (*file)->read_string(0, 1 << 16).value_or("").rfind("SLCK");
    if (position == std::string::npos) return;
    world_.trace(machine.name() + " has damage in " + logs.front());
    rotten_ = &machine;
    std::ignore = (*file)->write(position + 9, "?");
  }

  void change_plan() {
    const std::uint32_t partition = any_partition();
    Register plan = plan_of(partition);
    if (dice_.percent(50)) plan.wanted_leader = any_machine().name();
    // A damaged replica must not be left as the only one that has the records.
    if (dice_.percent(80) && loss_ != Loss::kRot) {
      plan.next_members = world_.names;
      const std::size_t size = dice_.between(loss_ == Loss::kNone ? 1 : 3, world_.names.size());
      while (plan.next_members.size() > size) std::erase(plan.next_members, any_machine().name());
      is_changing_members_ = true;
    }
    world_.apply(
        {.puts = {{cluster::register_key(kReplicatedId, partition), encode_record(plan)}}});
  }

  void heal_and_check() {
    world_.trace("the faults end");
    world_.weather = {};
    world_.store->settle();
    for (SimulatedNode& machine : world_.machines) machine.start();
    end_some_faults();
    const io::Duration deadline = world_.now() + kTimeToHeal;
    for (std::uint32_t number = 0; number < clients_.size(); ++number) {
      const std::uint64_t confirmed_before = clients_[number].confirmed_records();
      for (std::string lack; !(lack = find_lack(number, confirmed_before)).empty();) {
        if (world_.now() > deadline) {
          throw std::runtime_error("partition " + std::to_string(number) + ": " + lack);
        }
        world_.run_for(std::chrono::milliseconds(100));
        end_some_faults();
      }
      counts_.confirmed_records += clients_[number].confirmed_records();
      counts_.epochs += plan_of(number).epoch;
    }
    counts_.member_changes += is_changing_members_ ? 1 : 0;
  }

  // What keeps the partition from being well, if anything does.
  std::string find_lack(std::uint32_t number, std::uint64_t confirmed_before) {
    ClusterClients& clients = clients_[number];
    clients.check_callbacks();
    const Register plan = plan_of(number);
    const bool has_gone_on = clients.confirmed_records() > confirmed_before;
    if (!has_gone_on || clients.has_unconfirmed_ids()) {
      for (SimulatedNode& machine : world_.machines) {
        const std::optional<ClusterStream> view = view_of(machine);
        if (view && view->partitions[number].is_led_here) {
          clients.publish(machine, *view->stream, !has_gone_on && !clients.has_unconfirmed_ids());
        }
      }
      return "nothing is confirmed once the faults have ended";
    }
    if (!plan.next_members.empty() || !plan.wanted_leader.empty() ||
        !has_node(plan.members, plan.leader)) {
      return "a change of members or of leader is not carried out";
    }
    for (const std::string& member : plan.members) {
      if (!is_whole(world_.machines[member[0] - 'a'], number)) return member + " is not whole";
    }
    for (const std::string& member : plan.members) {
      const std::optional<ClusterStream> view = view_of(world_.machines[member[0] - 'a']);
      if (!view || !view->partitions[number].is_readable_here || !clients.read_all(*view->stream)) {
        return member + " does not have every record";
      }
    }
    return {};
  }

  // Each schedule has one kind, since two at once are more than a cluster promises to survive.
  enum class Loss { kNone, kWipes, kRot, kRecoveries };

  Dice dice_;
  ClusterCounts& counts_;
  SimulatedCluster world_;
  StreamConfig config_;
  cluster::StreamRecord record_;
  std::deque<ClusterClients> clients_;
  Loss loss_ = Loss::kNone;
  const SimulatedNode* rotten_ = nullptr;
  bool is_changing_members_ = false;
};

}  // namespace

void run_cluster_schedule(std::uint64_t seed, ClusterCounts& counts) {
  ClusterSchedule(seed, counts).run();
}

}  // namespace sluice::test
