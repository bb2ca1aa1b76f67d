// What an operator can do to a cluster, and what is refused.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "engine/cluster/muster.h"
#include "engine/cluster/replica_plans.h"
#include "engine/cluster/stream_plans.h"
#include "sluice/cluster.h"
#include "tests/cluster/nodes.h"
#include "tests/support/patience.h"

namespace sluice::test {
namespace {

using testing::Each;
using testing::Field;
using testing::IsEmpty;
using testing::Pair;

auto is_led_by(const std::string& node) {
  return [node](const ClusterPartition& seen) { return seen.leader == node; };
}

TEST(ClusterAdmin, MovesReplicasAndLeadersAndRetiresANode) {
  Nodes nodes;
  const ClusterAdmin& admin = nodes.admin();
  ok(admin.create("orders", {}, {.replicas = 1, .leader = "a"}));
  append(nodes.led("orders"), {"1"});
  ok(nodes.store("a", "orders", "billing", 1));

  ok(admin.move("orders", 0, "b"));
  nodes.await_members("orders", {"b"});
  ok(admin.set_replicas("orders", 3));
  nodes.await_members("orders", {"a", "b", "c"});
  ok(admin.move("orders", 0, "c"));
  nodes.await("orders", is_led_by("c"));

  nodes.start("d");
  nodes.await_whole(".offsets", {"a", "b", "c", "d"});
  ok(admin.move("orders", 0, "d", "a"));
  nodes.await_members("orders", {"b", "c", "d"});
  ok(admin.drain("c"));
  nodes.await_members("orders", {"a", "b", "d"});
  EXPECT_EQ(error_of(admin.move("orders", 0, "c")).code, ErrorCode::kInvalidArgument);
  EXPECT_EQ(error_of(admin.forget("c")).code, ErrorCode::kInUse);

  nodes.stop("c");
  ok(admin.forget("c"));
  EXPECT_EQ(nodes.await_whole(".offsets", {"a", "b", "d"}).replicas, 3);
  EXPECT_EQ(ok(admin.status()).nodes.size(), 3);
  for (const char* node : {"a", "b", "d"}) nodes.await_bodies(node, "orders", {"1"});
  EXPECT_EQ(nodes.query("d", "orders", "billing"), 1);

  EXPECT_THAT(error_of(Cluster::start(nodes.engine(), nodes.options("c"))).message,
              testing::HasSubstr("if it was forgotten, empty"));
  std::filesystem::remove_all(nodes.directory("c"));
  nodes.start("c");
}

TEST(ClusterAdmin, RecoversFromAMinorityAndMakesNoConsumerSkipNewRecords) {
  Nodes nodes;
  ok(nodes.admin().create("orders", {}, {.leader = "a"}));
  nodes.await("orders", is_led_by("a"));
  append(nodes.led("orders"), {"1", "2"});
  nodes.await_bodies("c", "orders", {"1", "2"});
  ok(nodes.store("c", "orders", "behind", 1));
  // As if it had read records that only the others had.
  ok(nodes.store("c", "orders", "ahead", 4));
  const Stream survivor = nodes.stream_on("c", "orders");
  ASSERT_TRUE(eventually([&] { return ok(stored_position(survivor, "ahead", 0)).has_value(); }));
  EXPECT_THAT(ok(nodes.admin().recover("orders")), IsEmpty());

  nodes.stop("a");
  nodes.stop("b");
  EXPECT_THAT(ok(nodes.admin().recover("orders")),
              testing::ElementsAre(Field(&ClusterStatus::Partition::stream, "orders"),
                                   Field(&ClusterStatus::Partition::stream, ".offsets")));
  nodes.await_members("orders", {"c"});
  append(nodes.led("orders"), {"3", "4", "5"});
  EXPECT_EQ(nodes.query("c", "orders", "behind"), 1);
  EXPECT_EQ(nodes.query("c", "orders", "ahead"), 2);
  ok(nodes.store("c", "orders", "ahead", 5));
  EXPECT_EQ(nodes.query("c", "orders", "ahead"), 5);

  nodes.start("a");
  nodes.start("b");
  ok(nodes.admin().set_replicas("orders", 3));
  nodes.await_bodies("a", "orders", {"1", "2", "3", "4", "5"});
  nodes.await_whole(".offsets", {"a", "b", "c"});
}

TEST(ClusterAdmin, AltersAndRemovesAStreamOnEveryNodeEvenOneThatWasAway) {
  Nodes nodes;
  const ClusterAdmin& admin = nodes.admin();
  ok(admin.create("orders", {}));
  ok(nodes.store("a", "orders", "billing", 1));
  const StreamConfig before = ok(admin.config("orders"));
  StreamConfig after = before;
  after.metadata = {{"owner", "sales"}};
  ok(admin.alter("orders", after, before));
  EXPECT_EQ(error_of(admin.alter("orders", {.regroup = false}, before)).code, ErrorCode::kConflict);
  const Stream on_c = nodes.stream_on("c", "orders");
  EXPECT_TRUE(eventually([&] { return on_c.config() == after; }));

  nodes.stop("c");
  ok(admin.remove("orders"));
  ok(nodes["a"].refresh());
  EXPECT_EQ(nodes["a"].stream("orders"), nullptr);
  nodes.start("c");
  for (const char* node : {"a", "b", "c"}) {
    EXPECT_TRUE(eventually([&] { return !exists(nodes.directory(node) / "orders"); })) << node;
  }
  const Stream offsets =
      ok(nodes.engine().open(nodes.directory("a") / ".offsets", {.read_only = true}));
  EXPECT_TRUE(
      eventually([&] { return std::ranges::any_of(read_all(offsets), &OwnedRecord::tombstone); }));

  ok(admin.create("orders", {}));
  EXPECT_EQ(nodes.query("c", "orders", "billing"), std::nullopt);
}

TEST(ClusterAdmin, RefusesWhatCannotBe) {
  Nodes nodes(Names{});
  const ClusterAdmin& admin = nodes.admin();
  const auto code_of = [](const auto& result) { return error_of(result).code; };
  const auto start_with = [&](const auto& change) {
    ClusterOptions options = nodes.options("a");
    change(options);
    return code_of(Cluster::start(nodes.engine(), options));
  };
  using enum ErrorCode;
  EXPECT_EQ(start_with([](auto& options) { options.node = "a/b"; }), kInvalidArgument);
  EXPECT_EQ(start_with([](auto& options) { options.directory.clear(); }), kInvalidArgument);
  EXPECT_EQ(start_with([](auto& options) { options.peer_address = "x"; }), kInvalidArgument);
  EXPECT_EQ(start_with([](auto& options) { options.etcd.urls.clear(); }), kInvalidArgument);
  EXPECT_EQ(start_with([](auto& options) { options.labels["x"].resize(limits::kMaxLabelBytes); }),
            kLimitExceeded);
  EXPECT_EQ(code_of(admin.create("orders", {})), kNotFound);

  nodes.start("a");
  for (const char* name : {"", ".offsets", ".node", "a/b"}) {
    EXPECT_EQ(code_of(admin.create(name, {})), kInvalidArgument) << name;
  }
  EXPECT_EQ(code_of(admin.create("orders", {.partitions = 0})), kInvalidArgument);
  EXPECT_EQ(code_of(admin.create("orders", {}, {.replicas = 0})), kInvalidArgument);
  EXPECT_EQ(code_of(admin.create("orders", {}, {.replicas = 8})), kLimitExceeded);
  EXPECT_EQ(code_of(admin.create("orders", {}, {.leader = "z"})), kNotFound);

  ok(admin.create("orders", {}));
  EXPECT_EQ(ok(nodes["a"].wait_for("orders", kPatience))->replicas, 1);
  EXPECT_EQ(code_of(admin.create("orders", {})), kAlreadyExists);
  EXPECT_EQ(code_of(admin.alter("orders", {.partitions = 2})), kInvalidArgument);
  EXPECT_EQ(code_of(admin.set_replicas("orders", 2)), kInvalidArgument);
  EXPECT_EQ(code_of(admin.move("orders", 1, "a")), kInvalidArgument);
  EXPECT_EQ(code_of(admin.drain("z")), kNotFound);
  EXPECT_EQ(code_of(admin.remove("other")), kNotFound);
  EXPECT_EQ(code_of(admin.remove(".offsets")), kInvalidArgument);
  EXPECT_EQ(code_of(nodes["a"].wait_for("other", {})), kTimedOut);
  EXPECT_EQ(code_of(nodes.store("a", "orders", "", 1)), kInvalidArgument);
  EXPECT_EQ(code_of(nodes.store("a", "orders", "billing", 1, 1)), kInvalidArgument);
}

// The plans alone, with a catalog in place of etcd.
class ClusterPlans : public testing::Test {
 protected:
  ClusterPlans() {
    for (const std::string& node : all) catalog.nodes[node];
  }

  void carry_out(const cluster::Plan& plan) {
    for (const cluster::Transaction& transaction : plan) {
      EXPECT_LE(std::max(transaction.conditions.size(), transaction.puts.size()), 128);
      for (const auto& [key, value] : transaction.puts)
        catalog.take({key, value, catalog.revision + 1});
    }
  }

  void create(const std::string& name, std::uint32_t partitions, const Names& up) {
    carry_out(
        ok(plan_create(catalog, up, {name, cluster::random_id(), {.partitions = partitions}})));
  }

  std::map<std::string, int> count(const std::function<Names(const cluster::Register&)>& of) const {
    std::map<std::string, int> counts;
    for (const auto& [name, stream] : catalog.streams) {
      for (std::uint32_t partition = 0; partition < stream.config.partitions; ++partition) {
        for (const std::string& node : of(catalog.register_of(stream, partition).value))
          ++counts[node];
      }
    }
    return counts;
  }

  const Names all{"a", "b", "c", "d", "e"};
  cluster::Catalog catalog;
};

TEST_F(ClusterPlans, SpreadLeadersAndReplicasOverTheNodesThatAreUp) {
  const Names up{"a", "b", "c", "d"};
  for (int number = 0; number < 8; ++number) create(std::to_string(number), 1, up);
  create("wide", 400, up);
  EXPECT_THAT(count([](const auto& held) { return Names{held.wanted_leader}; }),
              Each(Pair(testing::Ne("e"), 102)));
  EXPECT_THAT(count([](const auto& held) { return held.members; }), Each(Pair(testing::_, 306)));

  carry_out(ok(plan_drained(catalog, "a", true)));
  carry_out(plan_evacuation(catalog, all, "a"));
  const auto moved = count([](const auto& held) { return held.next_members; });
  EXPECT_FALSE(moved.contains("a"));
  EXPECT_FALSE(count([](const auto& held) { return Names{held.wanted_leader}; }).contains("a"));
  EXPECT_THAT(plan_evacuation(catalog, all, "a"), IsEmpty());
}

TEST_F(ClusterPlans, RecoverOnlyWhereTheRestCannotBothCommitAndElect) {
  create("orders", 1, {"a", "b", "c"});
  const auto recover = [&](const std::map<std::string, std::optional<bool>>& whole_by_node) {
    cluster::RollAnswers answers;
    for (const auto& [node, is_whole] : whole_by_node) {
      auto& replicas = answers[node].replicas;
      if (is_whole)
        replicas.push_back(
            {.stream_id = catalog.streams.at("orders").record.id, .is_whole = *is_whole});
    }
    cluster::Plan plan;
    return cluster::Muster(catalog, answers).plan_recovery("orders", plan);
  };
  EXPECT_EQ(ok(recover({{"a", true}, {"b", true}})).size(), 0);
  EXPECT_THAT(ok(recover({{"d", true}})),
              testing::ElementsAre(Field(&ClusterStatus::Partition::copies, IsEmpty())));
  EXPECT_EQ(ok(recover({{"a", true}})).size(), 1);
  EXPECT_EQ(ok(recover({{"a", true}, {"b", false}, {"c", false}})).size(), 1);
  EXPECT_EQ(error_of(recover({{"a", true}, {"b", std::nullopt}})).code, ErrorCode::kUnavailable);
}

TEST_F(ClusterPlans, RecoverWithTheFurthestCopiesOfOldAndNewMembersButNotPastALiveLeader) {
  create("orders", 1, all);
  const std::uint64_t id = catalog.streams.at("orders").record.id;
  cluster::Register& held = catalog.registers[cluster::register_key(id, 0)].value;
  held = {.leader = "a",
          .members = {"a", "b", "c"},
          .next_members = {"d", "e", "f", "g", "h", "i", "j"}};
  cluster::RollAnswers answers;
  cluster::Plan plan;
  const auto recover = [&] {
    return cluster::Muster(catalog, answers).plan_recovery("orders", plan);
  };
  ok(recover());
  EXPECT_THAT(plan, IsEmpty());

  answers["b"].replicas = {{.stream_id = id, .end = {1, 5}, .is_in_touch = true}};
  EXPECT_THAT(error_of(recover()).message, testing::HasSubstr("still leads"));

  answers["b"].replicas.front().is_in_touch = false;
  for (const std::string& node : held.next_members) {
    answers[node].replicas = {{.stream_id = id, .end = {1, node == "e" ? 1U : 9U}}};
  }
  ok(recover());
  carry_out(plan);
  EXPECT_THAT(catalog.register_of(catalog.streams.at("orders"), 0).value.members,
              testing::UnorderedElementsAre("b", "d", "f", "g", "h", "i", "j"));
}

TEST_F(ClusterPlans, AdoptNoStreamWhileANodeHasAnOldReplicaWithItsId) {
  const cluster::NewStream restored{.name = "orders", .id = 7, .origin = "a"};
  catalog.take({cluster::deletion_key("c", 7), "orders", 1});
  catalog.take({cluster::deletion_key("d", 77), "other", 1});
  EXPECT_THAT(error_of(plan_create(catalog, all, restored)).message,
              testing::HasSubstr("node 'c'"));
  catalog.take({cluster::deletion_key("c", 7), std::nullopt, 2});
  EXPECT_EQ(ok(plan_create(catalog, all, restored)).size(), 1);
}

}  // namespace
}  // namespace sluice::test
