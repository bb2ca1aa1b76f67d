// Confirms, deduplication and sub-entry batches.
"use strict";
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const zlib = require("node:zlib");
const { test, sluiceTest, differs, range, publishAll, consume } = require("./support/harness");
const { Key, data, subBatch, u8, u16, str, bytes, join } = require("./support/raw");
const { sluice } = require("./support/server");

const numbered = (...ids) => ids.map((id) => ({ id, message: data(String(id)) }));
async function stored(s, stream) {
  await s.visibleToCommands();
  return sluice(["read", s.server.path(stream)]).split("\n").slice(0, -1);
}
const corpus = (name) => fs.readFileSync(path.join(__dirname, "../fuzz/corpus", name));

test("messages are confirmed, and come back in order with all their sections", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const options = {
    applicationProperties: { region: "Zürich", amount: 7 },
    messageProperties: { messageId: "m", subject: "s", creationTime: new Date(1e12) },
    messageAnnotations: { "x-route": "r" },
  };
  await publishAll(await client.declarePublisher({ stream }), range(0, 1000).map((n) => [n, options]));
  const received = await consume(client, { stream });
  assert.deepEqual(await received.numbers(1000), range(0, 1000));
  const { offset, applicationProperties, messageProperties, messageAnnotations } = received[999];
  assert.equal(offset, 999n);
  assert.deepEqual({ applicationProperties, messageProperties, messageAnnotations }, options);
});

test("any bytes come back as they were sent", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  const properties = (entries) => {
    const items = entries.flat().map((text) => [u8(0xb1), bytes(text)]);
    return join(Buffer.from("005374d1", "hex"), bytes(join(u16(0), u16(items.length), items)));
  };
  const messages = [
    ...["bare", "every-section", "symbolic-value", "two-bodies"].map((name) => corpus(`amqp/${name}`)),
    Buffer.alloc(0),
    Buffer.from("not AMQP"),
    data("cut short").subarray(0, 10),
    data(Buffer.alloc(1_000_000, 0xfe)),
    properties([["no", "body"]]),
    join(properties([["sluice.amqp", "x"], ["n".repeat(300), "long name"]]), data("x")),
    join(properties(range(0, 400).map((n) => [`k${n}`, "v"])), data("many")),
    join(properties([["wide", "w".repeat(31_900)]]), data("x")),
    join(properties([["wider", "w".repeat(70_000)]]), data("x")),
  ];
  await raw.declare(0, stream);
  for (const [id, message] of messages.entries()) {
    assert.deepEqual(await raw.publish(0, [{ id, filter: "f".repeat(1024), message }]), { [id]: 1 });
  }
  await raw.subscribe(0, stream);
  assert.deepEqual((await raw.receive(messages.length)).map(({ message }) => message), messages);
});

test("a named publisher's repeats are confirmed and not stored", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const withIds = (ids) => ids.map((id) => [id, { publishingId: BigInt(id) }]);
  const first = await client.declarePublisher({ stream, publisherRef: "relay" });
  await publishAll(first, withIds([1, 2, 10, 2]));
  await client.deletePublisher(first.extendedId);

  const later = await s.client();
  const second = await later.declarePublisher({ stream, publisherRef: "relay" });
  assert.equal(await second.getLastPublishingId(), 10n);
  await publishAll(second, withIds([10, 11]));
  assert.deepEqual(await (await consume(later, { stream })).numbers(4), [1, 2, 10, 11]);
});

test("publishers are declared and deleted by the rules", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  assert.equal(await raw.declare(0, stream, "p"), 1);
  assert.equal(await raw.declare(0, stream, "other"), 17);
  assert.equal(await raw.declare(1, stream, "p"), 17);
  assert.equal(await raw.declare(1, stream, "n".repeat(256)), 17);
  assert.deepEqual(await raw.publish(9, numbered(1)), { 1: 18 });
  assert.deepEqual(await raw.publish(0, numbered(0)), { 0: 1 });
  assert.equal(await raw.code(Key.deletePublisher, u8(0)), 1);
  assert.equal(await raw.code(Key.deletePublisher, u8(0)), 18);
  assert.equal(await raw.sequence(stream, "unknown"), 0);
});

test("a name that a second connection declares is the second's", async (s) => {
  const [old, fresh, stream] = [await s.raw(), await s.raw(), await s.stream()];
  await old.declare(0, stream, "p");
  await old.publish(0, numbered(100));
  assert.equal(await fresh.declare(0, stream, "p"), 1);
  await fresh.code(Key.deletePublisher, u8(0));
  assert.deepEqual(await old.publish(0, numbered(101)), { 101: 1 }, "the second left without publishing");

  assert.equal(await fresh.declare(0, stream, "p"), 1);
  assert.equal(await fresh.sequence(stream, "p"), 101);
  assert.deepEqual(await fresh.publish(0, numbered(500)), { 500: 1 });
  // RabbitMQ confirms it, and drops it.
  assert.deepEqual(await old.publish(0, numbered(102)), { 102: differs({ sluice: 18, rabbitmq: 1 }) });
});

sluiceTest("a publisher that was refused for its name never has it again", async (s) => {
  const [old, fresh, stream] = [await s.raw(), await s.raw(), await s.stream()];
  await old.declare(0, stream, "p");
  await fresh.declare(0, stream, "p");
  assert.deepEqual(await old.publish(0, numbered(1)), { 1: 18 });
  await fresh.code(Key.deletePublisher, u8(0));
  assert.deepEqual(await old.publish(0, numbered(2)), { 2: 18 }, "it would hide the first");
});

sluiceTest("a frame of batches that open to much is stored whole, and in order", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  const large = (id) => ({ id, batch: subBatch(1, 1, zlib.gzipSync(bytes(data(`${id}`.padEnd(300_000))))) });
  await raw.declare(0, stream, "p");
  const answers = raw.answers(7);
  raw.sendPublish(0, [large(1), large(2), ...numbered(3), large(4)]);
  raw.sendPublish(0, [large(5), ...numbered(6, 7)]);
  await answers;
  assert.deepEqual((await stored(s, stream)).map(Number), range(1, 8));
});

sluiceTest("a sequence, a deletion and a close each come after the confirms before them", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  let confirms = 0;
  raw.handlers[Key.confirm] = () => ++confirms;
  await raw.declare(0, stream, "p");
  raw.sendPublish(0, numbered(1));
  assert.equal(await raw.sequence(stream, "p"), 1);
  raw.sendPublish(0, numbered(2));
  await raw.code(Key.deletePublisher, u8(0));
  assert.equal(confirms, 2);
  await raw.declare(0, stream);
  raw.sendPublish(0, numbered(3));
  await raw.code(Key.close, u16(1), str(""));
  assert.equal(confirms, 3);
});

test("the official client's sub-entry batches arrive, plain or in gzip", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const [publisher, received] = [await client.declarePublisher({ stream }), await consume(client, { stream })];
  for (const codec of [0, 1]) {
    const numbers = range(30 * codec, 30 * codec + 30);
    await publisher.sendSubEntries(numbers.map((n) => ({ content: Buffer.from(`${n}`) })), codec);
    assert.deepEqual(await received.numbers(numbers.at(-1) + 1), range(0, numbers.at(-1) + 1));
  }
  assert.equal(received[59].offset, differs({ sluice: 59n, rabbitmq: 29n }));
});

sluiceTest("batches in every codec are stored as records, once for each publishing id", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  const entries = ["none", "gzip", "snappy", "lz4", "zstd"].map((codec, id) =>
    ({ id, batch: corpus(`frame/batch-${codec}`).subarray(17) }));
  await raw.declare(0, stream, "p");
  assert.deepEqual(await raw.publish(0, [...entries, ...entries]), { 0: 1, 1: 1, 2: 1, 3: 1, 4: 1 });
  assert.deepEqual(await stored(s, stream), Array(15).fill('{"n":1}'));
  assert.equal(await raw.sequence(stream, "p"), 4);
});

sluiceTest("an entry that cannot be stored whole is refused, and its neighbours are stored", async (s) => {
  const [raw, stream] = [await s.raw(), s.name()];
  sluice(["create", s.server.path(stream), "--max-record-bytes", "1MiB"]);
  const small = bytes(data("from a bad batch"));
  const gzipped = (...messages) => subBatch(1, messages.length, zlib.gzipSync(join(messages)));
  const damaged = (codec) => {
    const batch = Buffer.from(corpus(`frame/batch-${codec}`).subarray(17));
    batch[batch.length - 3] ^= 1;
    return batch;
  };
  const bad = [
    subBatch(7, 1, small),
    subBatch(0, 2, small),
    subBatch(0, 1, join(small, small)),
    ...["gzip", "snappy", "lz4", "zstd"].map(damaged),
    gzipped(small, bytes(data(Buffer.alloc((1 << 20) + 1)))),
    gzipped(...Array(17).fill(bytes(data(Buffer.alloc(1 << 20))))),
  ];
  await raw.declare(0, stream);
  for (const batch of bad) {
    assert.deepEqual(await raw.publish(0, [...numbered(1), { id: 2, batch }, ...numbered(3)]), { 1: 1, 2: 17, 3: 1 });
  }
  assert.deepEqual(await raw.publish(0, [{ id: 4, filter: "f".repeat(1025), message: data("x") }]), { 4: 17 });
  assert.deepEqual(await stored(s, stream), bad.flatMap(() => ["1", "3"]));
});

sluiceTest("a refused id is not confirmed as a duplicate once later ones have passed it", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  const bad = (id) => ({ id, batch: subBatch(7, 1, bytes(data("x"))) });
  await raw.declare(0, stream, "p");
  assert.deepEqual(await raw.publish(0, [bad(1)]), { 1: 17 });
  assert.deepEqual(await raw.publish(0, [...numbered(1), bad(2), ...numbered(3)]), { 1: 1, 2: 17, 3: 1 });
  assert.deepEqual(await raw.publish(0, [...numbered(1), ...numbered(2)]), { 1: 1, 2: 17 });
  assert.deepEqual(await stored(s, stream), ["1", "3"]);
});

sluiceTest("a failed write is never confirmed, and sending again stores it once", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  const limitFiles = (size) => execFileSync("prlimit", [`--pid=${s.server.child.pid}`, `--fsize=${size}:`]);
  const large = { id: 2, message: data("2".repeat(500_000)) };
  await raw.declare(0, stream, "p");
  await raw.publish(0, numbered(1));
  limitFiles(100_000);
  assert.deepEqual(await raw.publish(0, [large]), { 2: 15 });
  await raw.next(Key.metadataUpdate);
  assert.deepEqual(await raw.publish(0, numbered(3)), { 3: 18 }, "it would hide the second");

  limitFiles("unlimited");
  assert.equal(await raw.declare(0, stream, "p"), 1);
  assert.equal(await raw.sequence(stream, "p"), 1);
  assert.deepEqual(await raw.publish(0, [...numbered(1), large, ...numbered(3)]), { 1: 1, 2: 1, 3: 1 });
  assert.deepEqual((await stored(s, stream)).map((body) => body[0]), ["1", "2", "3"]);
});

test("an id that was never stored gets an error of its own, and the publisher goes on", async (s) => {
  const [raw, stream, refused] = [await s.raw(), await s.stream(), differs({ sluice: 17, rabbitmq: 1 })];
  await raw.declare(0, stream, "p");
  assert.deepEqual(await raw.publish(0, numbered(1, 3, 2, 5)), { 1: 1, 2: refused, 3: 1, 5: 1 });
  if (s.server) {
    await s.server.stop();
    await s.start();
  }
  const again = await s.raw();
  await again.declare(0, stream, "p");
  assert.deepEqual(await again.publish(0, numbered(1, 2, 3, 4, 5, 6)), { 1: 1, 2: refused, 3: 1, 4: refused, 5: 1, 6: 1 });
  await again.subscribe(0, stream);
  assert.deepEqual((await again.receive(4)).map(({ message }) => message), ["1", "3", "5", "6"].map(data));
});

sluiceTest("no number of refused ids makes one pass for a duplicate", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  await raw.declare(0, stream, "p");
  const entry = (id) => ({ id, filter: "f".repeat(id % 3 ? 1025 : 1), message: data("x") });
  for (const first of [0, 1000]) await raw.publish(0, range(first, first + 1000).map(entry));
  const codes = await raw.publish(0, numbered(...range(0, 1999)));
  assert.deepEqual(Object.values(codes), range(0, 1999).map((id) => (id % 3 ? 17 : 1)));
});

sluiceTest("a confirm has each distinct id before any that it repeats", async (s) => {
  const [raw, stream, confirmed] = [await s.raw(), await s.stream(), []];
  await raw.declare(0, stream, "p");
  raw.handlers[Key.confirm] = (fields) => {
    fields.u8();
    confirmed.push(...fields.list(() => fields.u64()));
  };
  for (const ids of [[0, 0, 1, 1], [1, 2, 2]]) {
    raw.sendPublish(0, numbered(...ids));
    await raw.sequence(stream, "p");
  }
  assert.deepEqual(confirmed, [0, 1, 0, 1, 2, 1, 2]);
});

sluiceTest("a frame far above the tuned size is stored whole, in order", async (s) => {
  const [raw, stream, count] = [await s.raw(), await s.stream(), 6500];
  await raw.declare(0, stream, "p");
  const entries = range(0, count).map((id) => ({ id, message: data(`${id}`.padEnd(10_310)) }));
  assert.ok(count * (entries[0].message.length + 12) > 64 << 20);
  assert.deepEqual(Object.values(await raw.publish(0, entries)), Array(count).fill(1));
  const large = { id: count, message: data(Buffer.alloc(20e6, "large")) };
  assert.deepEqual(await raw.publish(0, [large]), { [count]: 1 });
  assert.deepEqual(Object.values(await raw.publish(1, entries.slice(0, 200))), Array(200).fill(18));

  await raw.subscribe(0, stream, undefined, 65535);
  const received = await raw.receive(count + 1);
  assert.ok([...entries, large].every(({ message }, at) => message.equals(received[at].message)));
});
