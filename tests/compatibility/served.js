// Publishes to a server of ./served, or checks what one gives back: node served.js make|check
"use strict";
const assert = require("node:assert/strict");
const { Raw, Key, data, subBatch, bytes, join, str, u64 } = require("../serve/support/raw");
const { Server, sluice } = require("../serve/support/server");

const hex = (digits) => Buffer.from(digits.replaceAll(" ", ""), "hex");

// A name that no directory can have.
const STREAM = "cases/1";
const PARTITIONS = ["orders-east", "west of orders"];
// One in each of the forms that a message is stored in.
const MESSAGES = [
  data("bare"),
  join(
    hex("005370 c0 04 02 40 5007"), // A header with the priority 7.
    hex("005373 c0 0a 04 40 40 40 a104"), "case", // Properties, with a subject.
    hex("005374 c1 0f 02 a106"), "region", hex("a104"), "EMEA", // Application properties.
    hex("005375 a007"), '{"n":1}',
    hex("005378 c1 01 00")), // A footer.
  join(hex("005377 a105"), "value"),
  Buffer.from("not AMQP"),
];
const BATCHED = [data("first of two"), data("second of two")];

async function make(raw) {
  assert.equal(await raw.create(STREAM, { "max-length-bytes": "20000000" }), 1);
  assert.equal(await raw.createSuper("orders", PARTITIONS, ["e", "w"]), 1);
  assert.equal(await raw.declare(0, STREAM, "relay"), 1);
  await raw.publish(0, MESSAGES.map((message, id) => ({ id, message, filter: `value ${id}` })));
  await raw.publish(0, [{ id: 7, batch: subBatch(0, 2, join(BATCHED.map(bytes))) }]);
  assert.equal(await raw.declare(1, PARTITIONS[1]), 1);
  await raw.publish(1, [{ id: 0, message: data("westward") }]);
  raw.send(Key.storeOffset, str("audit"), str(STREAM), u64(2));
  assert.equal(await raw.code(Key.queryOffset, str("audit"), str(STREAM)), 1);
}

async function check(raw) {
  const received = async (count) => (await raw.receive(count)).map(({ message }) => message);
  assert.equal(await raw.sequence(STREAM, "relay"), 7);
  assert.equal((await raw.call(Key.queryOffset, str("audit"), str(STREAM))).u64(), 2);
  // "Already exists", which is the answer only for the same arguments.
  assert.equal(await raw.create(STREAM, { "max-length-bytes": "20000000" }), 5);

  assert.equal(await raw.declare(0, STREAM, "relay"), 1);
  await raw.publish(0, [{ id: 7, message: data("a duplicate") }, { id: 8, message: data("new") }]);
  assert.equal(await raw.subscribe(0, STREAM), 1);
  assert.deepEqual(await received(7), [...MESSAGES, ...BATCHED, data("new")]);

  const partitions = await raw.call(Key.partitions, str("orders"));
  assert.deepEqual(partitions.list(() => partitions.str()), PARTITIONS);
  const route = await raw.call(Key.route, str("w"), str("orders"));
  assert.deepEqual(route.list(() => route.str()), [PARTITIONS[1]]);
  assert.equal(await raw.subscribe(1, PARTITIONS[1]), 1);
  assert.deepEqual(await received(1), [data("westward")]);

  const where = "h.priority = 7 AND p.subject = 'case' AND region = 'EMEA' AND n = 1";
  assert.equal(sluice(["read", "served/cases%2F1", "--tag", "value 1", "--where", where]), '{"n":1}\n');
}

async function main() {
  const server = await Server.start(["--users", "users"], "served");
  const raw = await Raw.open(server.port, { user: "alice", password: "not a secret" });
  await { make, check }[process.argv[2]](raw);
  raw.end();
  await server.stop();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
