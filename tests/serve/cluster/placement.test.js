// Where replicas and leaders go, and how clients find them.
"use strict";
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { clusterTest, namesOf } = require("../support/cluster_harness");
const { eventually, range, consume } = require("../support/harness");
const { Key } = require("../support/raw");

const superStream = "invoices";

clusterTest("a stream gets the replicas and the leader that its creator asks for", async (c) => {
  const [alpha, , , delta] = c.nodes;
  assert.equal((await c.create("default")).length, 3);
  for (const [size, replicas] of [[1, 1], [2, 2], [7, 4]]) {
    const nodes = await c.create(`of-${size}`, { "initial-cluster-size": size, "queue-leader-locator": "client-local" }, delta);
    assert.deepEqual([nodes[0].name, nodes.length], ["delta", replicas]);
    await c.untilLocated(alpha, `of-${size}`, delta, nodes.slice(1));
  }
  assert.equal(await (await c.raw(alpha)).create("none", { "initial-cluster-size": "0" }), 17);

  const idle = delta.others.filter((node) => node !== alpha);
  const leaders = [];
  for (const stream of ["one", "two"]) leaders.push((await c.create(stream, { "queue-leader-locator": "least-leaders" }, delta))[0]);
  assert.deepEqual(namesOf(leaders), namesOf(idle));

  // A node without a replica sends clients on, and serves none itself.
  const raw = await c.raw(alpha);
  assert.deepEqual([await raw.declare(0, "of-1"), await raw.subscribe(0, "of-1")], [6, 6]);
  const client = await c.client(alpha);
  await c.publish("of-1", range(0, 10));
  assert.deepEqual(await (await consume(client, { stream: "of-1" })).numbers(10), range(0, 10));
}, { size: 4 });

clusterTest("a super stream's leaders are spread, and its clients reach them all", async (c) => {
  const client = await c.client();
  await client.createSuperStream({ streamName: superStream }, undefined, 6);
  await c.allSettled();
  const partitions = await client.queryMetadata({ streams: await client.queryPartitions({ superStream }) });
  assert.deepEqual(c.nodes.map(({ port }) => partitions.filter(({ leader }) => leader.port === port).length), [2, 2, 2]);
  assert.deepEqual(partitions.map(({ replicas }) => replicas.length), [2, 2, 2, 2, 2, 2]);

  const seen = [];
  await client.declareSuperStreamConsumer({ superStream }, ({ content }) => seen.push(Number(content)));
  const publisher = await client.declareSuperStreamPublisher({ superStream }, String);
  for (const number of range(0, 60)) await publisher.send(Buffer.from(`${number}`), {});
  await eventually(() => seen.length >= 60);
  assert.deepEqual(seen.sort((a, b) => a - b), range(0, 60));
});

clusterTest("followers deliver but take no publisher, and a deletion reaches every node", async (c) => {
  const stream = "orders";
  const [leader, ...followers] = await c.create(stream);
  for (const node of c.nodes) await c.untilLocated(node, stream, leader, followers);
  assert.equal(await (await c.raw(followers[0])).declare(0, stream), 6);

  await c.publish(stream, range(0, 500));
  const client = await c.client(leader);
  const messages = await consume(client, { stream });
  assert.ok(followers.includes(c.onPort(messages.consumer.getConnectionInfo().port)));
  await c.publish(stream, range(500, 1000));
  assert.deepEqual(await messages.numbers(1000), range(0, 1000));
  await client.close();
  await c.assertHeldBy(c.nodes, stream, range(0, 1000));

  const subscribers = await Promise.all(c.nodes.map((node) => c.raw(node)));
  for (const raw of subscribers) assert.equal(await raw.subscribe(0, stream), 1);
  await (await c.client(followers[1])).deleteStream({ stream });
  for (const raw of subscribers) await raw.next(Key.metadataUpdate);
  await eventually(() => c.nodes.every((node) => !fs.existsSync(node.path(stream))));

  await c.create(stream);
  await c.publish(stream, ["anew"]);
  await c.assertHeldBy(c.nodes, stream, ["anew"]);
});
