// Offset specs, credit, chunks, stored offsets and filters.
"use strict";
const assert = require("node:assert/strict");
const zlib = require("node:zlib");
const { test, sluiceTest, differs, eventually, range, publishAll, consume, Offset } = require("./support/harness");
const { Key, REPLY, From, data, u8, u16, u64, str, list, map } = require("./support/raw");

const crc32 = (buffer) => zlib.gzipSync(buffer).subarray(-8).readUInt32LE();

async function afterNextTick() {
  const now = Date.now();
  await eventually(() => Date.now() > now + 1);
  return new Date(now + 1);
}

test("each offset spec starts in its place", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const publisher = await client.declarePublisher({ stream });
  await publishAll(publisher, range(0, 5));
  const between = await afterNextTick();
  await publishAll(publisher, range(5, 9));
  await publishAll(publisher, [9]);
  const cases = [
    [Offset.first(), 0], [Offset.last(), 9], [Offset.next(), 10], [Offset.offset(3n), 3],
    [Offset.timestamp(between), 5], [Offset.timestamp(new Date(1)), 0], [Offset.timestamp(new Date(8e15)), 10],
  ];
  const consumers = [];
  for (const [offset] of cases) consumers.push(await consume(client, { stream, offset }));
  const past = await s.raw();
  await past.subscribe(0, stream, From.offset(1000));

  await publishAll(publisher, [10]);
  for (const [at, [, first]] of cases.entries()) {
    assert.deepEqual(await consumers[at].numbers(11 - first), range(first, 11));
  }
  assert.equal((await past.chunk()).offset, 10);
});

sluiceTest("an offset spec is resolved", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  await raw.declare(0, stream);
  await raw.publish(0, range(0, 5).map((id) => ({ id, message: data("x") })));
  for (const [from, offset] of [[From.first, 0], [From.last, 4], [From.next, 5], [From.offset(99), 5], [From.time(-1), 0]]) {
    const reply = await raw.call(Key.resolveOffset, str(stream), from, map({}));
    assert.deepEqual([reply.code, reply.u16(), reply.u64()], [1, 4, offset]);
  }
});

test("a chunk has its checksum and time, and takes one credit", async (s) => {
  const [raw, stream, before] = [await s.raw(), await s.stream(), Date.now()];
  await raw.declare(0, stream);
  const entry = (id) => [{ id, message: data(Buffer.alloc(200_000, id)) }];
  assert.equal(await raw.subscribe(3, stream, From.first, 0), 1);
  for (const id of range(0, 3)) await raw.publish(0, entry(id));
  for (const id of range(0, 3)) {
    assert.equal(await raw.has(Key.deliver), false);
    raw.send(Key.credit, u8(3), u16(1));
    const chunk = await raw.chunk();
    assert.deepEqual([chunk.subscription, chunk.offset, chunk.count, chunk.crc], [3, id, 1, crc32(chunk.data)]);
    assert.ok(chunk.timestamp >= before && chunk.timestamp <= Date.now());
  }
});

test("subscriptions are made and ended by the rules", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  assert.equal(await raw.code(Key.subscribe, u8(1), str(stream), From.first, u16(9)), 1, "without a map");
  assert.equal(await raw.subscribe(1, stream), 3);
  assert.equal(await raw.code(Key.unsubscribe, u8(1)), 1);
  assert.equal(await raw.code(Key.unsubscribe, u8(1)), 4);
  raw.send(Key.credit, u8(1), u16(1));
  const refusal = await raw.next(Key.credit | REPLY);
  assert.deepEqual([refusal.u16(), refusal.u8()], [4, 1]);
  await raw.declare(0, stream);
  await raw.publish(0, [{ id: 0, message: data("x") }]);
  assert.equal(await raw.has(Key.deliver), false);

  await raw.call(Key.versions, list([Key.deliver], (key) => [u16(key), u16(1), u16(2)]));
  await raw.subscribe(1, stream);
  assert.equal((await raw.next(Key.deliver)).version, 2);
});

sluiceTest("chunks and confirms keep within the frame size that the client asked for", async (s) => {
  const [raw, stream] = [await s.raw({ frameBytes: 2000 }), await s.stream()];
  await raw.declare(0, stream);
  raw.sendPublish(0, range(0, 1000).map((id) => ({ id, message: data("x") })));
  assert.ok((await raw.next(Key.confirm)).rest.length <= 2000 - 8);
  await raw.subscribe(0, stream);
  for (let offset = 0; offset < 1000;) {
    const chunk = await raw.chunk();
    assert.ok(chunk.offset === offset && chunk.data.length <= 2000 - 57);
    offset += chunk.count;
  }
});

test("an offset is stored as it is given", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const publisher = await client.declarePublisher({ stream });
  await publishAll(publisher, range(0, 10));
  const { consumer } = await consume(client, { stream, consumerRef: "audit" });
  await assert.rejects(consumer.queryOffset(), /19/);
  for (const offset of [7n, 2n, 1000n]) {
    await consumer.storeOffset(offset);
    await eventually(async () => (await consumer.queryOffset().catch(() => {})) === offset);
  }
  await publishAll(publisher, [10]);
  const last = await consume(client, { stream, offset: Offset.last() });
  await last.bodies(1);
  assert.equal(last[0].offset, differs({ sluice: 10n, rabbitmq: 13n }));
});

sluiceTest("a query sees the stores before it, and they outlive a kill", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  const query = async (client, name) => {
    const reply = await client.call(Key.queryOffset, str(name), str(stream));
    return [reply.code, reply.u64()];
  };
  for (const offset of range(0, 3000)) raw.send(Key.storeOffset, str("busy"), str(stream), u64(offset));
  for (const name of ["../zero", "", "n".repeat(256)]) raw.send(Key.storeOffset, str(name), str(stream), u64(0));
  raw.send(Key.storeOffset, str("lost"), str("no such stream"), u64(0));
  assert.deepEqual(await query(raw, "busy"), [1, 2999]);
  await s.server.kill();
  await s.start();
  const again = await s.raw();
  assert.deepEqual(await query(again, "busy"), [1, 2999]);
  assert.deepEqual(await query(again, "../zero"), [1, 0]);
  assert.deepEqual(await query(again, ""), [19, 0]);
});

test("filter values select messages, and Sluice sends no others", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const regionOf = (n) => ["apac", "emea", "amer", undefined][n % 4];
  const publisher = await client.declarePublisher({ stream }, ({ content }) => regionOf(Number(content)));
  await publishAll(publisher, range(0, 400));
  for (const [values, matchUnfiltered] of [[["apac"], false], [["apac", "amer"], false], [["emea"], true]]) {
    const wanted = (n) => values.includes(regionOf(n)) || (matchUnfiltered && !regionOf(n));
    let others = 0;
    const postFilterFunc = ({ content }) => wanted(Number(content)) || !++others;
    const received = await consume(client, { stream, filter: { values, matchUnfiltered, postFilterFunc } });
    const expected = range(0, 400).filter(wanted);
    assert.deepEqual(await received.numbers(expected.length), expected);
    assert.deepEqual(received.map(({ offset }) => Number(offset)), expected);
    assert.equal(others > 0, differs({ sluice: false, rabbitmq: true }));
  }
  const all = await consume(client, { stream, filter: { values: [], matchUnfiltered: true } });
  assert.deepEqual(await all.numbers(400), range(0, 400));
});

sluiceTest("sql-filter sees properties and the JSON body, and an invalid one is refused", async (s) => {
  const [client, raw, stream] = [await s.client(), await s.raw(), await s.stream()];
  const publisher = await client.declarePublisher({ stream }, ({ content }) => `tag${JSON.parse(content).data.n % 5}`);
  await publishAll(publisher, range(0, 100).map((n) => [JSON.stringify({ data: { n } }), {
    applicationProperties: { region: n % 2 ? "APAC" : "EMEA", rank: n + 1 },
    messageProperties: { subject: `case.${n}` },
  }]));
  for (const [id, [properties, offsets]] of [
    [{ "sql-filter": "region = 'APAC' AND data.n > 94" }, [95, 97, 99]],
    [{ "sql-filter": "a.rank = 3 OR p.subject LIKE '%.99' AND h.priority = 4" }, [2, 99]],
    [{ "sql-filter": "region = 'APAC' AND data.n > 80", "filter.0": "tag4" }, [89, 99]],
  ].entries()) {
    assert.equal(await raw.subscribe(id, stream, From.first, 100, properties), 1);
    assert.deepEqual((await raw.receive(offsets.length)).map(({ offset }) => offset), offsets);
  }
  assert.equal(await raw.subscribe(9, stream, From.first, 100, { "sql-filter": "region = " }), 17);
  await eventually(() => s.server.log.includes("sql-filter: at character"));
});

test("the empty filter value selects the messages that have none", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  await raw.declare(0, stream);
  for (const [id, filter] of ["a", "", "b", ""].entries()) await raw.publish(0, [{ id, filter, message: data("x") }]);
  for (const [id, [properties, offsets]] of [[{ "filter.0": "" }, [1, 3]], [{ "filter.0": "", "filter.1": "b" }, [1, 2, 3]]].entries()) {
    await raw.subscribe(id, stream, From.first, 100, properties);
    assert.deepEqual((await raw.receive(offsets.length)).map(({ offset }) => offset), offsets);
  }
});

sluiceTest("next, and the stats, come after what the connection has just published", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  await raw.declare(0, stream);
  const send = (id) => raw.sendPublish(0, [{ id, message: data("x") }]);
  for (const round of range(0, 20)) {
    send(2 * round);
    await raw.subscribe(0, stream, From.next);
    send(2 * round + 1);
    assert.equal((await raw.stats(stream)).committed_offset, 2 * round + 1);
    assert.equal((await raw.chunk()).offset, 2 * round + 1);
    await raw.code(Key.unsubscribe, u8(0));
  }
});

sluiceTest("subscriptions that share reads each get their own start, filter and pace", async (s) => {
  const [publisher, stream] = [await s.raw(), await s.stream()];
  const count = 3000;
  const messageOf = (number) => data(String(number).padEnd(700, "."));
  await publisher.declare(0, stream);
  for (let first = 0; first < count; first += 500) {
    publisher.sendPublish(0, range(first, first + 500).map((id) => ({ id, filter: `v${id % 3}`, message: messageOf(id) })), 2);
    await publisher.answers(500);
  }
  const stalled = await s.raw();
  await stalled.subscribe(0, stream, From.first, 1);

  const follow = async (start, value, absent = "none") => {
    const raw = await s.raw();
    await raw.subscribe(0, stream, From.offset(start), 10_000, value === undefined ? {} : { "filter.0": `v${value}`, "filter.1": absent });
    const offsets = range(start, count).filter((offset) => value === undefined || offset % 3 === value);
    assert.deepEqual(await raw.receive(offsets.length), offsets.map((offset) => ({ offset, message: messageOf(offset) })));
  };
  await Promise.all([0, 0, 1, 47, 1234, 1235, 2999].flatMap((start) => [follow(start), follow(start, 2)]));
  await follow(1700);
  // Each filter is another, so these share nothing, and are more than may read or rest at once.
  await Promise.all(range(0, 80).map((number) => follow(2000, 1, `other${number}`)));

  stalled.send(Key.credit, u8(0), u16(10_000));
  assert.deepEqual((await stalled.receive(count)).map(({ offset }) => offset), range(0, count));
});
