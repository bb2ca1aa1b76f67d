// What clients keep when the leader dies.
"use strict";
const assert = require("node:assert/strict");
const { clusterTest, bodyOf, numbered } = require("../support/cluster_harness");
const { eventually, range, publishAll, consume, Offset } = require("../support/harness");
const { Key, From } = require("../support/raw");

const stream = "orders";
const member = { "single-active-consumer": "true", name: "app" };
const withIds = (ids) => ids.map((id) => [id, { publishingId: BigInt(id) }]);

clusterTest("a publisher's ids, stored offsets and a follower's subscription outlast the leader", async (c) => {
  const [leader, follower, other] = await c.create(stream);
  const first = await (await c.client(follower)).declarePublisher({ stream, publisherRef: "shop" });
  await publishAll(first, withIds(range(1, 101)));
  const [subscriber, storer] = [await c.raw(follower), await c.raw(leader)];
  assert.equal(await subscriber.subscribe(0, stream), 1);
  storer.storeOffset(stream, "audit", 41);
  assert.equal(await storer.storedOffset(stream, "audit"), 41);

  await leader.kill();
  const next = await c.leader(stream);
  for (const node of [follower, other]) await c.untilLocated(node, stream, next, next === other ? [follower] : [other]);
  const client = await c.client(other);
  const second = await client.declarePublisher({ stream, publisherRef: "shop" });
  assert.equal(await second.getLastPublishingId(), 100n);
  await publishAll(second, withIds(range(51, 151)));
  assert.deepEqual((await subscriber.receive(150)).map(({ message }) => Number(bodyOf(message))), range(1, 151));
  assert.equal(await client.queryOffset({ stream, reference: "audit" }), 41n);

  subscriber.storeOffset(stream, "audit", 120);
  assert.equal(await subscriber.storedOffset(stream, "audit"), 120);
  await leader.start();
  assert.equal((await c.settled(stream)).copies[0].end_offset, 150);
  await c.assertHeldBy(c.nodes, stream, range(1, 151));
  assert.equal(await (await c.raw(leader)).storedOffset(stream, "audit"), 120);
});

clusterTest("a standby on another node takes over from the stored offset when the active one's node dies", async (c) => {
  const [leader, follower] = await c.create(stream);
  await c.publish(stream, range(0, 10));
  const active = await c.raw(leader);
  assert.equal(await active.subscribe(0, stream, From.first, 9, member), 1);
  (await active.consumerUpdate()).answer();
  await active.receive(10);

  const client = await c.client(follower);
  const consumerUpdateListener = async (reference) => Offset.offset((await client.queryOffset({ stream, reference })) + 1n);
  const standby = await consume(client, { stream, singleActive: true, consumerRef: "app", consumerUpdateListener });
  active.storeOffset(stream, "app", 6);
  assert.equal(await active.storedOffset(stream, "app"), 6);
  assert.equal(standby.length, 0);

  await leader.kill();
  assert.deepEqual(await standby.numbers(3), [7, 8, 9]);
});

clusterTest("the active consumer stays the only one through a change of leader, of which publishers are told", async (c) => {
  const [leader, ...followers] = await c.create(stream);
  const [active, standby] = [await c.raw(followers[0]), await c.raw(followers[1])];
  assert.equal(await active.subscribe(0, stream, From.first, 99, member), 1);
  (await active.consumerUpdate()).answer();
  assert.equal(await standby.subscribe(0, stream, From.first, 99, member), 1);

  let isTold = false;
  const publisher = await (await c.client(followers[0])).declarePublisher({ stream });
  publisher.on("metadata_update", ({ metadataInfo }) => (isTold = metadataInfo.stream === stream));
  await c.command("move", stream, "--to", followers[1].name);
  await eventually(() => isTold);
  await c.untilLocated(leader, stream, followers[1], [leader, followers[0]]);

  await (await c.rawPublisher(followers[1], stream)).publish(0, numbered([1, 2, 3]));
  assert.equal((await active.receive(3)).length, 3);
  for (const key of [Key.consumerUpdate, Key.deliver]) assert.equal(await standby.has(key), false);
  assert.equal(await active.has(Key.consumerUpdate), false);
  active.end();
  assert.equal((await standby.consumerUpdate()).active, 1);
});
