// `sluice cluster`, --replicate, and the commands that must leave a replica alone.
"use strict";
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { clusterTest, namesOf, numbered } = require("../support/cluster_harness");
const { isSettled, POLL_MS } = require("../support/cluster");
const { eventually, range } = require("../support/harness");
const { Server, runSluice, sluice } = require("../support/server");

const stream = "orders";

clusterTest("replicas and the lead move under a publisher, which loses nothing", async (c) => {
  const [alpha, bravo, charlie, delta] = c.nodes;
  await c.create(stream, { "initial-cluster-size": 1, "queue-leader-locator": "client-local" }, alpha);
  const publisher = c.steadyPublisher(stream);
  const change = async (args, leader, nodes) => {
    await publisher.progress();
    await c.command(...args);
    // A follower is seldom level with a leader that is taking messages.
    await c.until(stream, ({ leader: name, members, next_members: nextMembers }) => nextMembers.length === 0 &&
      `${members.sort()}` === `${namesOf(nodes)}` && nodes.includes(c.named(name)) && (!leader || name === leader.name));
  };

  await change(["move", stream, "--to", "bravo"], bravo, [bravo]);
  await change(["replicas", stream, "4"], null, c.nodes);
  await change(["move", stream, "--to", "delta"], delta, c.nodes);
  await c.command("drain", "alpha");
  await change(["replicas", stream, "3"], null, [bravo, charlie, delta]);
  await c.command("undrain", "alpha");
  await change(["move", stream, "--from", "charlie", "--to", "alpha"], null, [alpha, bravo, delta]);
  await change(["drain", "delta"], null, [alpha, bravo, charlie]);
  await publisher.progress();
  await publisher.finish();

  await c.settled(stream);
  for (const node of [alpha, bravo, charlie]) {
    const bodies = await c.bodiesOn(node, stream, publisher.confirmed.length);
    assert.deepEqual(bodies.map((body) => JSON.parse(body).id), range(1, publisher.confirmed.length + 1));
  }
  assert.deepEqual(namesOf((await c.status()).nodes.filter(({ drained }) => drained)), ["delta"]);
  assert.equal(await (await c.raw(delta)).create("asked of a drained node"), 1);
  await delta.stop();
  await c.command("forget", "delta");
  const text = await c.command("status");
  assert.match(text, /alpha[^]*orders/);
  assert.doesNotMatch(text, /delta/);
}, { size: 4 });

clusterTest("--replicate copies a plain stream, with its publishers' ids and consumers' offsets", async (c) => {
  const [alpha, bravo, charlie] = c.nodes;
  const lines = range(0, 100).map(String);
  const server = await Server.start([], alpha.directory);
  const plain = await c.raw(server);
  assert.deepEqual([await plain.create(stream), await plain.declare(0, stream, "shop")], [1, 1]);
  await plain.publish(0, numbered(range(0, 100)));
  plain.storeOffset(stream, "audit", 41);
  assert.equal(await plain.storedOffset(stream, "audit"), 41);
  await server.stop();

  await Promise.all([bravo.start(), charlie.start()]);
  await alpha.start(["--replicate", stream]);
  await c.until(stream, (partition) => isSettled(partition) && partition.members.length === 3);
  await alpha.kill();
  await c.leader(stream);
  await c.assertHeldBy(c.running, stream, lines);
  const raw = await c.raw(bravo);
  assert.deepEqual([await raw.sequence(stream, "shop"), await raw.storedOffset(stream, "audit")], [99, 41]);
  await eventually(async () => (await bravo.server.metric("sluice_consumer_lag_records{"))[0] === 58, POLL_MS);
  await bravo.untilMetric("under_replicated_partitions", 2); // With the stream of offsets.

  // The flag can stay in a unit file.
  await alpha.start(["--replicate", stream]);
  await c.publish(stream, ["more"]);
  await c.assertHeldBy(c.nodes, stream, [...lines, "more"]);

  await c.command("create", "events-0");
  await alpha.stop();
  sluice(["create", alpha.path("events"), "--partitions", "2"]);
  const clash = await runSluice(
    ["serve", alpha.directory, "--port", "0", ...c.flags, "--node", alpha.name, ...alpha.peerFlags, "--replicate", "events"]);
  assert.match(`${clash.status} ${clash.stderr}`, /^1 [^]*has the name 'events-0' too/);
}, { start: false });

clusterTest("commands read a replica, and refuse to change it whether or not its node runs", async (c) => {
  await c.command("create", stream, "--replicas", "3");
  await c.publish(stream, range(0, 10));
  await c.settled(stream);
  const leader = await c.leader(stream);
  const stopped = leader.others[0];
  await stopped.stop();

  for (const directory of [leader.path(stream), stopped.path(stream)]) {
    for (const [command, ...flags] of [
      ["append", "--format", "lines"], ["alter", "--max-age", "1s"], ["trim", "--before", "5"],
      ["truncate", "--from", "5"], ["erase", "--where", "@offset = 3"], ["delete"],
    ]) {
      const { status, stderr } = await runSluice([command, directory, ...flags], "behind its back\n");
      assert.match(`${status} ${stderr}`, /^1 .*(replica|cluster)/, `${command} ${directory}`);
    }
  }
  assert.equal(sluice(["read", stopped.path(stream)]), `${range(0, 10).join("\n")}\n`);

  await c.command("alter", stream, "--max-bytes", "1GiB");
  await stopped.start();
  await c.assertHeldBy(c.nodes, stream, range(0, 10));
  const limitOn = async (node) => /"max_bytes": ?(\d+)/.exec((await runSluice(["info", node.path(stream), "--json"])).stdout)?.[1];
  for (const node of c.nodes) await eventually(async () => (await limitOn(node)) === `${2 ** 30}`, POLL_MS);
  await c.command("delete", stream, "--yes");
  await eventually(() => c.nodes.every((node) => !fs.existsSync(node.path(stream))));
});
