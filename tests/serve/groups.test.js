// Single active consumers.
"use strict";
const assert = require("node:assert/strict");
const { setTimeout: sleep } = require("node:timers/promises");
const { test, sluiceTest, eventually, range, publishAll, consume, Offset } = require("./support/harness");
const { Key, REPLY, From, data, u8, u16 } = require("./support/raw");

const member = { "single-active-consumer": "true", name: "app" };

test("a standby takes over from the stored offset when the active consumer leaves", async (s) => {
  const [first, second, stream] = [await s.client(), await s.client(), await s.stream()];
  const publisher = await second.declarePublisher({ stream });
  const params = { stream, singleActive: true, consumerRef: "app" };
  const active = await consume(first, params);
  const consumerUpdateListener = async (reference) => Offset.offset((await second.queryOffset({ stream, reference })) + 1n);
  const standby = await consume(second, { ...params, consumerUpdateListener });
  await publishAll(publisher, range(0, 10));
  assert.deepEqual(await active.numbers(10), range(0, 10));
  assert.equal(standby.length, 0);

  await active.consumer.storeOffset(6n);
  await eventually(() => active.consumer.queryOffset().catch(() => false));
  await first.close();
  assert.deepEqual(await standby.numbers(3), [7, 8, 9]);
});

test("delivery waits for the reply, and a standby's credit is refused but kept", async (s) => {
  const [first, second, stream] = [await s.raw(), await s.raw(), await s.stream()];
  await first.declare(0, stream);
  for (const id of range(0, 3)) await first.publish(0, [{ id, message: data("x") }]);
  assert.equal(await first.subscribe(0, stream, From.first, 9, { "single-active-consumer": "true" }), 17);
  assert.equal(await first.subscribe(0, stream, From.offset(1), 9, member), 1);
  const told = await first.consumerUpdate();
  assert.equal(told.active, 1);
  assert.equal(await first.has(Key.deliver), false);
  told.answer();
  assert.equal((await first.chunk()).offset, 1);

  assert.equal(await second.subscribe(4, stream, From.first, 0, member), 1);
  second.send(Key.credit, u8(4), u16(1));
  assert.equal((await second.next(Key.credit | REPLY)).u16(), 17);
  assert.equal(await second.has(Key.consumerUpdate), false);
  first.end();
  (await second.consumerUpdate()).answer(From.offset(2));
  assert.equal((await second.chunk()).offset, 2);
});

test("a super stream's partition moves only after its owner has stepped down", async (s) => {
  const [a, b, name] = [await s.raw(), await s.raw(), s.name()];
  await a.createSuper(name, [`${name}-0`, `${name}-1`], ["0", "1"]);
  const properties = { ...member, "super-stream": name };
  for (const partition of [0, 1]) {
    await a.subscribe(partition, `${name}-${partition}`, From.first, 9, properties);
    (await a.consumerUpdate()).answer();
  }
  assert.equal(await b.subscribe(0, `${name}-0`, From.first, 9, member), 17);
  for (const partition of [0, 1]) await b.subscribe(partition, `${name}-${partition}`, From.first, 9, properties);

  const stop = await a.consumerUpdate();
  assert.deepEqual([stop.subscription, stop.active], [1, 0]);
  assert.equal(await b.has(Key.consumerUpdate), false);
  stop.answer();
  const start = await b.consumerUpdate();
  assert.deepEqual([start.subscription, start.active], [1, 1]);
  start.answer();
  await a.declare(0, `${name}-1`);
  await a.publish(0, [{ id: 0, message: data("x") }]);
  assert.equal((await b.chunk()).subscription, 1);
  assert.equal(await a.has(Key.deliver), false);

  await b.code(Key.unsubscribe, u8(1));
  const back = await a.consumerUpdate();
  assert.deepEqual([back.subscription, back.active], [1, 1]);
});

test("the official client's super stream consumers share the partitions", async (s) => {
  const [first, second, superStream] = [await s.client(), await s.client(), s.name()];
  await first.createSuperStream({ streamName: superStream });
  const seen = [new Set(), new Set()];
  for (const [at, client] of [first, second].entries()) {
    await client.declareSuperStreamConsumer({ superStream, consumerRef: "app" }, ({ content }) => seen[at].add(`${content}`));
  }
  const publisher = await first.declareSuperStreamPublisher({ superStream }, String);
  // These hash to partitions 0, 1 and 2.
  for (const key of ["42", "a", "foo"]) await publisher.send(Buffer.from(key), {});
  await eventually(() => seen[0].has("42") && seen[0].has("foo") && seen[1].has("a"));
  assert.deepEqual([...seen[1]], ["a"]);
});

sluiceTest("a member that never answers is drained and dropped without a Close, and the next takes over", async (s) => {
  const [silent, next, stream] = [await s.raw(), await s.raw(), await s.stream()];
  await silent.subscribe(0, stream, From.first, 9, member);
  await silent.consumerUpdate();
  await next.subscribe(0, stream, From.first, 9, member);
  // It has messages on their way when its minute is over.
  await silent.declare(0, stream);
  await sleep(59_000);
  let [sent, confirmed] = [0, 0];
  const send = () => silent.sendPublish(0, [{ id: sent++, message: data("x") }]);
  silent.handlers[Key.confirm] = (fields) => {
    fields.u8();
    confirmed += fields.list(send).length;
  };
  range(0, 100).forEach(send);
  await silent.closed;
  assert.deepEqual(silent.inbox, []);
  await eventually(async () => (await s.server.metric("sluice_connections"))[0] === 2);
  assert.equal((await next.stats(stream)).committed_offset, confirmed - 1);
  assert.equal((await next.consumerUpdate()).active, 1);
});
