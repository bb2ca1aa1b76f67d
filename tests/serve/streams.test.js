// Making, deleting and describing streams and super streams.
"use strict";
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test, sluiceTest, differs, eventually, range, publishAll, consume } = require("./support/harness");
const { Key, From, data, str } = require("./support/raw");
const { sluice } = require("./support/server");

test("a stream is created once, described, and deleted", async (s) => {
  const [client, raw, stream] = [await s.client(), await s.raw(), s.name()];
  await client.createStream({ stream, arguments: { "max-age": "1h", "made-up": "x" } });
  assert.equal(await raw.create(stream, { "max-age": "1h" }), 5);
  assert.equal(await raw.create(stream, { "max-age": "2h" }), 17);
  const described = async (name) => (await client.queryMetadata({ streams: [name] }))[0];
  assert.equal((await described(stream)).leader.port, s.port);

  await client.deleteStream({ stream });
  assert.equal((await described(stream)).responseCode, 2);
  assert.equal((await described(stream)).leader, undefined);
  assert.equal(await raw.code(Key.delete, str(stream)), 2);
  assert.equal(await raw.declare(0, stream), 2);
  assert.equal(await raw.subscribe(0, stream), 2);
  assert.equal(await raw.code(Key.stats, str(stream)), 2);
  assert.equal(await raw.code(Key.queryOffset, str("c"), str(stream)), 2);
  assert.equal(await raw.code(Key.querySequence, str("p"), str(stream)), 2);
});

test("names and arguments are checked", async (s) => {
  const raw = await s.raw();
  for (const name of ["", "amq.x"]) assert.equal(await raw.create(name), 17);
  assert.equal(await raw.create(s.name().padEnd(300, "x")), differs({ sluice: 17, rabbitmq: 1 }));
  for (const [name, value, code] of [
    ["stream-max-segment-size-bytes", "3000000000", 1],
    ["stream-max-segment-size-bytes", "3000000001", 17],
    ["max-length-bytes", "100", 1],
    ["stream-filter-size-bytes", "15", 17],
    ["stream-filter-size-bytes", "255", 1],
    ["initial-cluster-size", "0", 17],
    ["initial-cluster-size", "3", 1],
    ["queue-leader-locator", "least-leaders", 1],
    ["queue-leader-locator", "nearest", 17],
    ["max-age", "7D", 1],
    ["max-age", "7d", differs({ sluice: 17, rabbitmq: 1 })],
  ]) {
    assert.equal(await raw.create(s.name(), { [name]: value }), code, `${name} ${value}`);
  }
});

sluiceTest("arguments become the stream's settings, and retention runs", async (s) => {
  const stream = await s.stream({
    "max-age": "2D", "max-length-bytes": "100000", "stream-max-segment-size-bytes": "10000",
  });
  const { config } = JSON.parse(sluice(["info", s.server.path(stream), "--json"]));
  assert.deepEqual([config.max_age_seconds, config.max_bytes, config.segment_bytes], [172800, 100000, 10000]);
  const raw = await s.raw();
  assert.equal(await raw.create(s.name(), { "max-length-bytes": "5GB" }), 17);

  await raw.declare(0, stream);
  for (const id of range(0, 30)) await raw.publish(0, [{ id, message: data("x".repeat(9000)) }]);
  await eventually(async () => (await raw.stats(stream)).first_chunk_id > 0);
  await raw.subscribe(0, stream, From.offset(0));
  assert.ok((await raw.chunk()).offset > 0);
});

sluiceTest("no name leaves the directory, and each is found again after a restart", async (s) => {
  const names = ["../x", "..", ".", "/etc/x", "a/b", "a%2Fb", "100%", "заказ 1", "\x1b[2J\n", "nul\0", "lost+found"];
  const raw = await s.raw();
  for (const [id, name] of names.entries()) {
    assert.equal(await raw.create(name), 1, name);
    await raw.declare(id, name);
    await raw.publish(id, [{ id, message: data(name) }]);
  }
  assert.deepEqual(fs.readdirSync(path.dirname(s.server.directory)), ["streams"]);
  assert.equal(JSON.parse(sluice(["list", s.server.directory, "--json"])).length, names.length);
  await s.visibleToCommands();
  assert.equal(sluice(["read", s.server.path("%2E.%2Fx")]), "../x\n");

  await s.server.stop();
  await s.start();
  const again = await s.raw();
  for (const [id, name] of names.entries()) {
    await again.subscribe(id, name);
    assert.deepEqual((await again.chunk()).messages, [data(name)]);
  }
});

test("deleting a stream drops its publishers, subscriptions, sequences and offsets", async (s) => {
  const [user, stream] = [await s.raw(), await s.stream()];
  await user.declare(0, stream, "p");
  await user.publish(0, [{ id: 5, message: data("x") }]);
  await user.subscribe(0, stream);
  const client = await s.client();
  await client.locatorConnection.storeOffset({ stream, reference: "c", offsetValue: 0n });
  await client.deleteStream({ stream });

  const update = await user.next(Key.metadataUpdate);
  assert.deepEqual([update.u16(), update.str()], [6, stream]);
  assert.deepEqual(await user.publish(0, [{ id: 6, message: data("y") }]), { 6: 18 });
  assert.equal(await user.create(stream), 1);
  assert.equal(await user.sequence(stream, "p"), 0);
  assert.equal(await user.code(Key.queryOffset, str("c"), str(stream)), 19);
  assert.equal(await user.subscribe(0, stream), 1);
});

test("stats give the first and last offsets", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  assert.deepEqual(await client.streamStatsRequest(stream), { firstChunkId: -1n, lastChunkId: -1n, committedChunkId: -1n });
  const publisher = await client.declarePublisher({ stream });
  for (const body of ["a", "b", "c"]) await publishAll(publisher, [body]);
  assert.deepEqual(await client.streamStatsRequest(stream), { firstChunkId: 0n, lastChunkId: 2n, committedChunkId: 2n });
});

test("a super stream is routed by hash or by key", async (s) => {
  const [client, hashed, keyed] = [await s.client(), s.name(), s.name()];
  await client.createSuperStream({ streamName: hashed });
  await client.createSuperStream({ streamName: keyed }, ["emea", "apac"]);
  assert.deepEqual(await client.queryPartitions({ superStream: hashed }), range(0, 3).map((n) => `${hashed}-${n}`));
  assert.deepEqual(await client.routeQuery({ superStream: keyed, routingKey: "apac" }), [`${keyed}-apac`]);
  assert.deepEqual(await client.routeQuery({ superStream: keyed, routingKey: "mars" }), []);

  for (const [superStream, routingStrategy, keys] of [[hashed, "hash", ["42", "a", "foo"]], [keyed, "key", ["emea", "apac"]]]) {
    const publisher = await client.declareSuperStreamPublisher({ superStream, routingStrategy, publisherRef: "p" }, String);
    for (const key of keys) await publisher.send(Buffer.from(key), {});
    for (const [at, stream] of (await client.queryPartitions({ superStream })).entries()) {
      assert.deepEqual(await (await consume(client, { stream })).bodies(1), [keys[at]]);
    }
  }
});

test("a super stream's partitions take any names and keys, and go with it", async (s) => {
  const [raw, name] = [await s.raw(), s.name()];
  const partitions = [s.name(), `${s.name()}/%`, s.name()];
  assert.equal(await raw.createSuper(name, partitions, ["k"]), 17);
  assert.equal(await raw.createSuper(name, partitions, ["k", "other", "k"]), 1);
  assert.equal(await raw.createSuper(name, [s.name()], ["0"]), 5);
  assert.equal(await raw.createSuper(s.name(), [partitions[0]], ["0"]), 5);
  const single = s.name();
  assert.equal(await raw.createSuper(single, [`${single}-0`], ["0"]), 1);
  if (s.server) {
    await s.server.stop();
    await s.start();
  }

  const client = await s.client();
  assert.deepEqual(await client.queryPartitions({ superStream: name }), partitions);
  assert.deepEqual(await client.queryPartitions({ superStream: single }), [`${single}-0`]);
  assert.deepEqual((await client.routeQuery({ superStream: name, routingKey: "k" })).sort(), [partitions[0], partitions[2]].sort());
  await client.deleteSuperStream({ streamName: name });
  const after = await s.raw();
  assert.equal(await after.code(Key.partitions, str(name)), 2);
  assert.equal(await after.code(Key.deleteSuper, str(name)), 2);
  assert.equal(await after.declare(0, partitions[1]), 2);
});

test("a super stream is one stream, with one name", async (s) => {
  const [raw, name] = [await s.raw(), s.name()];
  await raw.createSuper(name, [`${name}-0`, `${name}-1`], ["0", "1"]);
  assert.equal(await raw.create(`${name}-0`), differs({ sluice: 5, rabbitmq: 17 }));
  assert.equal(await raw.create(name), differs({ sluice: 17, rabbitmq: 1 }));
  assert.equal(await raw.code(Key.delete, str(`${name}-1`)), differs({ sluice: 17, rabbitmq: 1 }));
});

sluiceTest("a publisher hears of a deletion after the one who asked, and of each send that failed", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  await raw.declare(0, stream, "p");
  const keys = [];
  for (const key of [Key.publishError, Key.metadataUpdate]) raw.handlers[key] = () => keys.push(key);
  // In one write, so that the send follows the deletion as closely as it can.
  raw.socket.cork();
  const deleted = raw.code(Key.delete, str(stream));
  raw.sendPublish(0, [{ id: 0, message: data("x") }]);
  raw.socket.uncork();
  assert.equal(await deleted, 1);
  await eventually(() => keys.length === 2);
  assert.deepEqual(keys, [Key.publishError, Key.metadataUpdate]);
});
