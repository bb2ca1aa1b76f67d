// What goes on, and what must not, while part of the cluster is away.
"use strict";
const assert = require("node:assert/strict");
const { clusterTest, numbered } = require("../support/cluster_harness");
const { POLL_MS } = require("../support/cluster");
const { eventually, range } = require("../support/harness");
const { Key } = require("../support/raw");

const stream = "orders";

clusterTest("confirms and deliveries go on without etcd, and an election waits for it", async (c) => {
  const [leader, follower] = await c.create(stream);
  await c.etcd.kill();
  for (const node of c.nodes) await node.untilMetric("etcd_up", 0);
  await c.publish(stream, range(0, 100));
  await c.assertHeldBy(c.nodes, stream, range(0, 100));
  assert.equal(await (await c.raw(leader)).create("another"), 6);
  const { status, stderr } = await c.tryCommand("status");
  assert.match(`${status} ${stderr}`, /^1 .*etcd/);

  await leader.kill();
  await follower.untilMetric("leaderless_partitions", 1);
  await c.etcd.start();
  await c.publish(stream, range(100, 200));
  await c.assertHeldBy(c.running, stream, range(0, 200));
  for (const node of c.running) await node.untilMetric("etcd_up", 1);
});

clusterTest("a leader that is cut off confirms and delivers nothing, and then gives up what it alone has", async (c) => {
  const [leader, ...followers] = await c.create(stream);
  const [publisher, subscriber] = [await c.rawPublisher(leader, stream), await c.raw(leader)];
  assert.equal(await subscriber.subscribe(0, stream), 1);
  assert.deepEqual(await publisher.publish(0, numbered([1])), { 1: 1 });
  await subscriber.receive(1);

  let confirms = 0;
  publisher.handlers[Key.confirm] = () => ++confirms;
  c.network.cut(leader, followers);
  publisher.sendPublish(0, numbered([901, 902, 903]));
  await c.until(stream, ({ copies }) => copies.find(({ node }) => node === leader.name)?.end_offset === 4);
  const next = await c.rawPublisher(await c.leader(stream, followers), stream);
  assert.deepEqual(await next.publish(0, numbered([2])), { 2: 1 });
  await publisher.next(Key.metadataUpdate);
  assert.equal(await subscriber.has(Key.deliver), false);

  c.network.heal();
  assert.deepEqual((await c.settled(stream)).copies.map((copy) => copy.end_offset), [2, 2, 2]);
  await c.assertHeldBy(c.nodes, stream, [1, 2]);
  await publisher.has(Key.confirm); // For the round trip.
  assert.equal(confirms, 0);
}, { cuttable: true });

clusterTest("the metrics show leaders, lag, elections and missing replicas", async (c) => {
  const [leader, follower, other] = await c.create(stream);
  const lag = `replica_lag_records{stream="${stream}",node="${other.name}"}`;
  const leads = (node) => node.metric(`leader{stream="${stream}"}`);
  assert.deepEqual(await Promise.all([leader, follower, other].map(leads)), [1, 0, 0]);
  await leader.untilMetric(lag, 0);
  for (const series of ["under_replicated_partitions", "leaderless_partitions"]) await leader.untilMetric(series, 0);

  // The leader counts it as a follower until it hangs up, which on a slow machine may come first.
  const publisher = await c.rawPublisher(leader, stream);
  await eventually(async () => {
    let shown;
    c.network.cutOneWay(leader, other);
    await publisher.publish(0, numbered(range(0, 7)));
    await eventually(async () => [7, undefined].includes((shown = await leader.metric(lag))), POLL_MS);
    c.network.heal();
    await leader.untilMetric(lag, 0);
    return shown === 7;
  });

  const countElections = async () => (await follower.metric("elections_total")) + (await other.metric("elections_total"));
  const before = await countElections();
  await leader.kill();
  const next = await c.leader(stream);
  await eventually(async () => (await countElections()) > before, POLL_MS);
  await next.untilMetric(`node_up{node="${leader.name}"}`, 0);
  await next.untilMetric("under_replicated_partitions", 1);
  await leader.start();
  await next.untilMetric("under_replicated_partitions", 0);
}, { cuttable: true });
