// Replicas that have lost records.
"use strict";
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { clusterTest } = require("../support/cluster_harness");
const { range } = require("../support/harness");
const { Key } = require("../support/raw");
const { sluice, trySluice } = require("../support/server");

const stream = "orders";
const SMALL_SEGMENTS = { "stream-max-segment-size-bytes": 1 << 20 };
// Enough for three of those.
const bodies = range(0, 250).map((number) => `order ${number} `.padEnd(10_000, "."));

function damage(node, text) {
  const partition = fs.readdirSync(node.path(stream), { withFileTypes: true }).find((each) => each.isDirectory());
  const directory = path.join(node.path(stream), partition.name);
  const segment = fs.readdirSync(directory).filter((name) => name.endsWith(".log"))
    .map((name) => path.join(directory, name)).find((file) => fs.readFileSync(file).includes(text));
  const content = fs.readFileSync(segment);
  content[content.indexOf(text)] ^= 1;
  fs.writeFileSync(segment, content);
}

clusterTest("a node with an empty directory catches up by itself, and can then lead", async (c) => {
  const [leader, wiped, other] = await c.create(stream, SMALL_SEGMENTS);
  await c.publish(stream, bodies);
  const storer = await c.raw(leader);
  storer.storeOffset(stream, "audit", 41);
  assert.equal(await storer.storedOffset(stream, "audit"), 41);
  await wiped.kill();
  wiped.wipe();
  await c.publish(stream, ["meanwhile"]);
  await wiped.start();
  await c.settled(stream);

  // Only its vote and its records can now keep the last message.
  await other.kill();
  await c.publish(stream, ["last"]);
  await leader.kill();
  await other.start();
  assert.equal(await c.leader(stream), wiped);
  await c.assertHeldBy(c.running, stream, [...bodies, "meanwhile", "last"]);
  assert.equal(await (await c.raw(wiped)).storedOffset(stream, "audit"), 41);
});

clusterTest("damage that a consumer meets is mended from another replica", async (c) => {
  const [, damaged] = await c.create(stream, SMALL_SEGMENTS);
  await c.publish(stream, bodies);
  await c.settled(stream);
  await damaged.stop();
  damage(damaged, "order 30 ");
  assert.equal(trySluice(["verify", damaged.path(stream)]).status, 1);
  await damaged.start();
  await c.settled(stream);

  const subscriber = await c.raw(damaged);
  assert.equal(await subscriber.subscribe(0, stream), 1);
  await subscriber.next(Key.metadataUpdate);
  await damaged.untilMetric("mended_segments_total", 1);
  await c.assertHeldBy([damaged], stream, bodies);
  await damaged.stop();
  sluice(["verify", damaged.path(stream)]);
});

clusterTest("with the majority gone for good, only recover goes on", async (c) => {
  const [leader, survivor, other] = await c.create(stream);
  await c.publish(stream, range(0, 100));
  await c.settled(stream);
  await Promise.all([leader.kill(), other.kill()]);
  await survivor.untilMetric("leaderless_partitions", 1);

  const unconfirmed = await c.tryCommand("recover", stream);
  assert.match(`${unconfirmed.status} ${unconfirmed.stdout}${unconfirmed.stderr}`, /^[12] [^]*--yes/);
  assert.equal(await survivor.metric("leaderless_partitions"), 1);
  await c.command("recover", stream, "--yes");
  await c.publish(stream, range(100, 200));
  await c.assertHeldBy([survivor], stream, range(0, 200));
  const storer = await c.raw(survivor);
  storer.storeOffset(stream, "audit", 41);
  assert.equal(await storer.storedOffset(stream, "audit"), 41);
});
