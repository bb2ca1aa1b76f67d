#include "tests/simulation/simulated_cluster.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <variant>

#include "engine/api/states.h"
#include "engine/cluster/protocol/messages.h"

namespace sluice::test {
namespace {

// As likely to be of any order of magnitude as of another.
io::Duration any_scale(Dice& dice, std::uint64_t low_us, std::uint64_t doublings) {
  const std::uint64_t scale_us = low_us << dice.below(doublings + 1);
  return std::chrono::microseconds(dice.between(scale_us, 2 * scale_us));
}

// NOLINTNEXTLINE(concurrency-mt-unsafe)
bool is_tracing() noexcept { return std::getenv("SLUICE_TRACE") != nullptr; }
const bool kIsTracing = is_tracing();

}  // namespace

SimulatedNode::SimulatedNode(SimulatedCluster& world, std::string name)
    : world_(world),
      name_(std::move(name)),
      disk_(std::make_unique<SimulatedDisk>(world.dice, io::kMinAlignmentBytes, Cheat::kNone)) {
  clocks_.wall += std::chrono::milliseconds(world.dice.below(3000));
}

bool SimulatedNode::is_paused() const { return world_.now() < paused_until_; }

void SimulatedNode::start() {
  if (is_running()) return;
  world_.trace(name_ + " starts");
  Dice& dice = world_.dice;
  disk_->restart_after_kill();
  auto runtime = std::make_unique<SimulatedRuntime>(dice, *disk_, clocks_, 1);
  runtime_ = runtime.get();
  engine_ = engine::make_engine(std::move(runtime),
                                {.write_budget_bytes = dice.pick<std::size_t>({12'000, 8 << 20}),
                                 .cache_bytes = dice.pick<std::size_t>({0, 1 << 20}),
                                 .regroup_delay = std::chrono::milliseconds(dice.pick({300, 5000})),
                                 .scrub_bytes_per_second = 0,
                                 .open_store = [this](std::string_view) { return world_.store; }},
                                dice.pick<std::size_t>({4, 1024}), [] { return EngineInfo{}; });
  node_ = std::make_unique<cluster::Node>(
      *this, cluster::Node::Setup{*engine_, kDirectory, name_, incarnation_});
  ticked_at_ = world_.now();
  watched_revision_ = world_.etcd.revision();
  node_->take_listing(world_.etcd.list());
  node_->set_peers(world_.names);
  after({}, [this] { tick(); });
}

void SimulatedNode::kill(bool is_silent) {
  if (!is_running()) return;
  world_.trace(name_ + " is killed");
  ++life_;
  disk_->faults.calls_until_stop = 0;
  std::ignore = node_->close_streams();
  if (on_kill) on_kill();
  node_.reset();
  // What they let go of may post more.
  while (!posted_.empty() || !blocking_.empty()) {
    std::exchange(posted_, {}).clear();
    std::exchange(blocking_, {}).clear();
  }
  engine_.reset();
  posted_.clear();
  ++life_;
  paused_until_ = {};
  is_watch_due_ = is_engine_due_ = false;
  if (is_silent) return;
  world_.after(world_.network_delay(), [&world = world_, name = name_] {
    for (SimulatedNode& peer : world.machines) {
      if (peer.is_running()) peer.after({}, [&peer, name] { peer.node().note_disconnected(name); });
    }
  });
}

void SimulatedNode::cut_power() {
  kill(/*is_silent=*/world_.dice.percent(30));
  world_.trace(name_ + " loses power");
  disk_->restart_after_power_cut();
  clocks_.reboot();
}

void SimulatedNode::wipe_disk() {
  kill();
  world_.trace(name_ + " is wiped");
  disk_ = std::make_unique<SimulatedDisk>(world_.dice, io::kMinAlignmentBytes, Cheat::kNone);
  ++incarnation_;
}

void SimulatedNode::pause_for(io::Duration duration) {
  world_.trace(name_ + " pauses");
  paused_until_ = world_.now() + duration;
}

void SimulatedNode::after(io::Duration delay, cluster::Task task) {
  world_.after(delay, [this, life = life_, task = std::move(task)]() mutable {
    if (life != life_ || !is_running()) return;
    if (is_paused()) {
      after(paused_until_ - world_.now(), std::move(task));
      return;
    }
    task();
    if (disk_->stopped()) {
      cut_power();
    } else {
      run_engine_soon();
    }
  });
}

void SimulatedNode::tick() {
  runtime_->pass_time(world_.now() - std::exchange(ticked_at_, world_.now()));
  node_->tick();
  watch_etcd();
  after(cluster::Node::kTickInterval, [this] { tick(); });
}

io::Duration SimulatedNode::disk_delay() {
  return any_scale(world_.dice, 20, world_.dice.percent(world_.weather.slow_disk) ? 12 : 4);
}

void SimulatedNode::run_engine_soon() {
  if (!runtime_->has_work() || std::exchange(is_engine_due_, true)) return;
  after(disk_delay(), [this] { run_engine(); });
}

void SimulatedNode::run_engine() {
  is_engine_due_ = false;
  for (auto left = world_.dice.pick({1, 3, 30}); left > 0 && runtime_->step(); --left) {
  }
}

void SimulatedNode::watch_etcd() {
  if (!is_running() || watched_revision_ == world_.etcd.revision() || !reaches_etcd ||
      std::exchange(is_watch_due_, true)) {
    return;
  }
  after(world_.network_delay(), [this, through = world_.etcd.revision()] {
    is_watch_due_ = false;
    if (world_.dice.percent(5)) {
      watched_revision_ = world_.etcd.revision();
      node_->take_listing(world_.etcd.list());
    } else {
      node_->take_changes(world_.etcd.changes(std::exchange(watched_revision_, through), through));
    }
  });
}

cluster::Uptime SimulatedNode::now() { return world_.now(); }

std::uint64_t SimulatedNode::random() { return world_.dice.any(); }

void SimulatedNode::send(const std::string& node, cluster::Packet packet) {
  world_.carry(*this, node, packet);
}

void SimulatedNode::transact(cluster::Transaction transaction, OnOutcome on_outcome) {
  Dice& dice = world_.dice;
  if (!reaches_etcd || dice.percent(world_.weather.etcd_timeout)) {
    if (dice.percent(reaches_etcd ? 70 : 10)) {
      world_.after(any_scale(dice, 1000, 11), [&world = world_, transaction] {
        world.counts.unanswered_swaps += world.apply(transaction).succeeded ? 1 : 0;
      });
    }
    after(any_scale(dice, 50'000, 3),
          [on_outcome = std::move(on_outcome)]() mutable { on_outcome(std::nullopt); });
    return;
  }
  world_.after(world_.network_delay(), [this, life = life_, transaction = std::move(transaction),
                                        on_outcome = std::move(on_outcome)]() mutable {
    cluster::TransactionOutcome outcome = world_.apply(transaction);
    if (life != life_) return;
    after(world_.network_delay(),
          [outcome = std::move(outcome), on_outcome = std::move(on_outcome)]() mutable {
            on_outcome(std::move(outcome));
          });
  });
}

// The work holds handles of the engine, so it must not outlast the process in the queue of events.
void SimulatedNode::run_blocking(cluster::Task work) {
  blocking_.emplace(++blocking_count_, std::move(work));
  after(disk_delay(), [this, number = blocking_count_] { blocking_.extract(number).mapped()(); });
}

void SimulatedNode::post(cluster::Task task) {
  posted_.push_back(std::move(task));
  after(any_scale(world_.dice, 5, 3), [this] {
    cluster::Task first = std::move(posted_.front());
    posted_.pop_front();
    first();
  });
}

void SimulatedNode::notice(const std::string& line) {
  world_.trace(name_ + ": " + line);
  world_.counts.new_starts += line.contains("must be copied anew") ? 1 : 0;
  if (line.contains("that its leader lacks")) {
    throw std::runtime_error("a leader has lost what " + name_ + " had committed");
  }
}

SimulatedCluster::SimulatedCluster(Dice& the_dice, std::size_t size, NetworkCounts& the_counts)
    : dice(the_dice), counts(the_counts) {
  for (std::size_t number = 0; number < size; ++number) {
    names.emplace_back(1, static_cast<char>('a' + number));
    machines.emplace_back(*this, names.back());
  }
}

void SimulatedCluster::run_for(io::Duration duration) {
  const io::Duration end = now_ + duration;
  while (!events_.empty() && events_.begin()->first <= end) {
    auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }
  now_ = end;
}

io::Duration SimulatedCluster::network_delay() {
  if (!dice.percent(weather.late)) return any_scale(dice, 100, 2);
  ++counts.late_or_repeated;
  return any_scale(dice, 1000, 11);
}

cluster::TransactionOutcome SimulatedCluster::apply(const cluster::Transaction& transaction) {
  cluster::TransactionOutcome outcome = etcd.apply(transaction);
  for (SimulatedNode& machine : machines) machine.watch_etcd();
  for (const auto& [key, value] : transaction.puts) {
    const auto plan =
        kIsTracing && outcome.succeeded ? cluster::decode_register(value) : std::nullopt;
    if (!plan) continue;
    std::string line = key + " epoch " + std::to_string(plan->epoch) + " led by '" + plan->leader;
    for (const cluster::NodeNames* nodes : {&plan->members, &plan->next_members}) {
      line += "' of '";
      for (const std::string& node : *nodes) line += node;
    }
    trace(line + "'");
  }
  return outcome;
}

void SimulatedCluster::carry(SimulatedNode& from, const std::string& to,
                             const cluster::Packet& packet) {
  if (cut_links.contains({from.name(), to})) return;
  if (dice.percent(weather.lost)) {
    ++counts.lost;
    return;
  }
  if (packet.body) {
    const cluster::Content content = cluster::decode_message(packet.head)->content;
    const auto* const runs = std::get_if<cluster::Runs>(&content);
    counts.bases += runs != nullptr && runs->next_session != 0 ? 1 : 0;
  }
  SimulatedNode& receiver = machines[to.front() - 'a'];
  const bool is_repeated = dice.percent(weather.repeated);
  counts.late_or_repeated += is_repeated ? 1 : 0;
  // Whichever process is there when it arrives gets it.
  for (int copies = is_repeated ? 2 : 1; copies > 0; --copies) {
    after(network_delay(), [&receiver, &sender = from.name(), packet] {
      if (!receiver.is_running()) return;
      receiver.after({}, [&receiver, &sender, packet] {
        if (!receiver.node().receive(sender, packet)) throw std::runtime_error("a bad packet");
      });
    });
  }
}

void SimulatedCluster::trace(const std::string& line) const {
  if (kIsTracing) std::cerr << std::chrono::duration<double>(now_).count() << ' ' << line << '\n';
}

}  // namespace sluice::test
