// Kills, stops and slow consumers, under load.
"use strict";
const assert = require("node:assert/strict");
const { sluiceTest, eventually, range } = require("./support/harness");
const { Key, From, parseChunk, data, subBatch, u8, u16, bytes, join } = require("./support/raw");
const { sluice } = require("./support/server");

const stored = (s, stream) => sluice(["read", s.server.path(stream)]).split("\n").slice(0, -1).map(Number);

// Publishes ids from `first` on, a thousand ahead of their confirms, and calls `interrupt` after
// 3,000. Every tenth is a sub-entry batch. Returns the last id confirmed, once the connection closes.
async function flood(raw, first, interrupt) {
  let [next, confirmed] = [first, first - 1];
  const sendFrame = () => {
    const ids = range(next, (next += 50));
    const message = (id) => data(`${id}`.padEnd(100));
    raw.sendPublish(0, ids.map((id) =>
      (id % 10 === 0 ? { id, batch: subBatch(0, 2, join(bytes(message(id)), bytes(message(id + 0.5)))) } : { id, message: message(id) })));
  };
  raw.handlers[Key.confirm] = (fields) => {
    fields.u8();
    for (const id of fields.list(() => fields.u64())) {
      assert.equal(id, ++confirmed);
      if (id === first + 3000) interrupt();
    }
    while (next - confirmed < 1000) sendFrame();
  };
  range(0, 20).forEach(sendFrame);
  await raw.closed;
  return confirmed;
}
const bodiesUpTo = (last) => range(1, last + 1).flatMap((id) => (id % 10 === 0 ? [id, id + 0.5] : [id]));

sluiceTest("SIGKILL loses no confirmed message, and sending again leaves no duplicate", async (s) => {
  const stream = await s.stream();
  let confirmed = 0;
  for (const round of range(0, 4)) {
    const raw = await s.raw();
    await raw.declare(0, stream, "relay");
    // From well before the last confirm, as a publisher with an old checkpoint would.
    confirmed = await flood(raw, Math.max(1, confirmed - 500), () => setTimeout(() => s.server.kill(), round));
    await s.server.exited;
    await s.start();
    const last = await (await s.raw()).sequence(stream, "relay");
    assert.ok(last >= confirmed);
    assert.deepEqual(stored(s, stream), bodiesUpTo(last));
  }
});

sluiceTest("SIGTERM confirms exactly what it has stored, and sends no Close, which the Java client takes as final", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  await raw.declare(0, stream);
  const confirmed = await flood(raw, 1, () => s.server.child.kill("SIGTERM"));
  assert.deepEqual(raw.inbox, []);
  await s.server.stop();
  assert.deepEqual(stored(s, stream), bodiesUpTo(confirmed));
  await s.start();
  assert.doesNotMatch(s.server.log, /cleanly/);
});

// Counts each subscription's messages, checks that they have no gap, and returns a credit for each chunk.
async function subscribeMany(raw, stream, count, from, firstOffset, properties) {
  const nextOffsets = Array(count).fill(firstOffset);
  raw.handlers[Key.deliver] = (fields) => {
    const chunk = parseChunk(fields);
    assert.equal(chunk.offset, nextOffsets[chunk.subscription]);
    nextOffsets[chunk.subscription] += chunk.count;
    raw.send(Key.credit, u8(chunk.subscription), u16(1));
  };
  const codes = await Promise.all(range(0, count).map((id) => raw.subscribe(id, stream, from, 2, properties)));
  assert.deepEqual(codes, Array(count).fill(1));
  return (end) => nextOffsets.every((offset) => offset === end);
}

sluiceTest("of 1,000 subscriptions, one that stalls holds little and delays no other", async (s) => {
  const [publisher, stalled, stream] = [await s.raw(), await s.raw(), await s.stream()];
  await publisher.declare(0, stream);
  await stalled.subscribe(0, stream, From.first, 65535);
  stalled.socket.pause();
  const backlog = 640;
  const large = data(Buffer.alloc(100_000));
  const publishing = publisher.answers(backlog);
  for (const id of range(0, backlog)) publisher.sendPublish(0, [{ id, message: large }]);
  await publishing;

  const before = s.server.memoryMiB("VmRSS");
  const groups = [];
  for (const count of [250, 250, 250, 249]) groups.push(await subscribeMany(await s.raw(), stream, count, From.next, backlog));
  for (const round of range(1, 11)) {
    await publisher.publish(0, range(0, 20).map((id) => ({ id, message: data("x".repeat(100)) })));
    await eventually(() => groups.every((reached) => reached(backlog + 20 * round)));
  }
  if (!process.env.SLUICE_SANITIZE) assert.ok(s.server.memoryMiB("VmRSS") < before + 64);
  const [taken] = await s.server.metric("sluice_bytes_out_total");
  assert.ok(taken - 999 * 200 * 100 < (backlog * 100_000) / 2, "most of the backlog is still unread");

  stalled.socket.resume();
  const received = await stalled.receive(backlog + 200);
  assert.deepEqual(received.map(({ offset }) => offset), range(0, backlog + 200));
});

sluiceTest("more replays than may hold buffers each get every record once", async (s) => {
  const [publisher, stream] = [await s.raw(), await s.stream()];
  await publisher.declare(0, stream);
  for (const round of range(0, 2)) {
    await publisher.publish(0, range(0, 300).map((id) => ({ id, filter: `${(id + round) % 7}`, message: data(Buffer.alloc(1000)) })));
  }
  const reached = await subscribeMany(await s.raw(), stream, 100, From.first, 0);
  const filtered = await subscribeMany(await s.raw(), stream, 60, From.offset(300), 300, { "sql-filter": "@offset >= 0" });
  await eventually(() => reached(600) && filtered(600));
});

sluiceTest("subscriptions without credit keep no large message each", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  await raw.declare(0, stream);
  const messages = [["a", "small"], ["b", "other"], ["a", Buffer.alloc(1e6)]];
  await raw.publish(0, messages.map(([filter, body], id) => ({ id, filter, message: data(body) })));
  const before = s.server.memoryMiB("VmRSS");
  await Promise.all(range(0, 250).map((id) => raw.subscribe(id, stream, From.first, 1, { "filter.0": "a" })));
  await raw.receive(250);
  if (!process.env.SLUICE_SANITIZE) await eventually(() => s.server.memoryMiB("VmRSS") < before + 125);
  raw.send(Key.credit, u8(0), u16(1));
  assert.equal((await raw.chunk()).offset, 2);
});
