// The loads of bench/server: node server_load.js PORT PID traffic|crowd MESSAGES, or PORT PID fanout.
// Prints lines of NAME VALUE.
"use strict";
const fs = require("node:fs");
const { connect, Offset } = require("rabbitmq-stream-js-client");
const { creditsOnChunkCompleted } = require("rabbitmq-stream-js-client/dist/consumer_credit_policy");
const { Raw, Key, From, data, u8, u16 } = require("../tests/serve/support/raw");

const [port, pid] = process.argv.slice(2, 4).map(Number);
const BODY_BYTES = 100;
const FILTER_VALUES = 100;
const MAX_UNCONFIRMED = 10_000;
const CREDIT = 10;
// In a Deliver frame, after the subscription, magic, type and count of entries.
const CHUNK_COUNT_POSITION = 5;

/** @type {(name: string, value: number) => void} */
const report = (name, value) => console.log(name, Math.round(value));

/** Of all the server's threads, in user and kernel mode. @returns {number} */
function cpuSeconds() {
  const tasks = `/proc/${pid}/task`;
  const nanosecondsOf = (/** @type {string} */ task) => parseInt(fs.readFileSync(`${tasks}/${task}/schedstat`, "utf8"));
  return fs.readdirSync(tasks).reduce((sum, task) => sum + nanosecondsOf(task), 0) / 1e9;
}

/** @type {(work: () => Promise<void>) => Promise<{cpu: number, wall: number}>} */
async function timed(work) {
  const [cpu, wall] = [cpuSeconds(), performance.now()];
  await work();
  return { cpu: cpuSeconds() - cpu, wall: (performance.now() - wall) / 1000 };
}

/** A count that can be waited for. */
class Tally {
  count = 0;
  target = Infinity;
  wake = () => {};

  /** @param {number} more */
  add(more) {
    this.count += more;
    if (this.count >= this.target) this.wake();
  }

  /** @param {number} target @returns {Promise<void>} */
  reach(target) {
    return new Promise((resolve) => {
      [this.target, this.wake] = [target, resolve];
      this.add(0);
    });
  }
}

/** @param {import("rabbitmq-stream-js-client").Publisher} publisher @param {Iterable<Buffer>} bodies */
async function publishAll(publisher, bodies) {
  const confirmed = new Tally();
  publisher.on("publish_confirm", (error, ids) => {
    if (error) throw new Error(`publish error ${error}`);
    confirmed.add(ids.length);
  });
  let sent = 0;
  for (const body of bodies) {
    await publisher.send(body);
    if (++sent - confirmed.count >= MAX_UNCONFIRMED) await confirmed.reach(sent - MAX_UNCONFIRMED / 2);
  }
  await confirmed.reach(sent);
}

/** Each starts with its filter value, drawn evenly. @param {number} count @returns {Generator<Buffer>} */
function* mixedBodies(count) {
  const bodies = Array.from({ length: FILTER_VALUES }, (_, value) => Buffer.alloc(BODY_BYTES, value));
  for (let seed = 1, made = 0; made < count; ++made) {
    seed = (seed * 48271) % 0x7fffffff;
    yield bodies[seed % FILTER_VALUES];
  }
}

/** @param {number} messages */
async function traffic(messages) {
  const client = await connect({ hostname: "127.0.0.1", port, username: "guest", password: "guest", vhost: "/" });
  const subscription = { offset: Offset.first(), creditPolicy: creditsOnChunkCompleted(CREDIT, 1) };
  /** @type {(stream: string, count: number) => Promise<Array<{cpu: number, wall: number}>>} */
  const publishThenConsume = async (stream, count) => {
    await client.createStream({ stream });
    const [publisher, received] = [await client.declarePublisher({ stream }), new Tally()];
    return [
      await timed(() => publishAll(publisher, mixedBodies(count))),
      await timed(async () => {
        await client.declareConsumer({ stream, ...subscription }, () => received.add(1));
        await received.reach(count);
      }),
    ];
  };
  await publishThenConsume("warm-up", Math.ceil(messages / 10));
  const [publishing, consuming] = await publishThenConsume("plain", messages);
  const perCpuSecond = (/** @type {number} */ cpu) => messages / cpu;
  report("published", perCpuSecond(publishing.cpu));
  report("consumed", perCpuSecond(consuming.cpu));
  report("both", perCpuSecond(publishing.cpu + consuming.cpu));
  report("publish_rate", messages / publishing.wall);
  report("consume_rate", messages / consuming.wall);

  const [stream, mixed] = ["mixed", [...mixedBodies(Math.ceil(messages / 10))]];
  await client.createStream({ stream });
  await publishAll(await client.declarePublisher({ stream }, ({ content }) => `v${content[0]}`), mixed);
  // The last message's value, so that the last match ends the count.
  const value = mixed.at(-1)[0];
  const [delivered, matched] = [new Tally(), new Tally()];
  const postFilterFunc = (/** @type {{content: Buffer}} */ { content }) => {
    delivered.add(1);
    return content[0] === value;
  };
  const filter = { values: [`v${value}`], matchUnfiltered: false, postFilterFunc };
  await client.declareConsumer({ stream, ...subscription, filter }, () => matched.add(1));
  await matched.reach(mixed.filter((body) => body[0] === value).length);
  report("matching", matched.count);
  report("delivered", delivered.count);
  await client.close();
}

/**
 * Frame by frame, since the official client could not take in this much. Each has a connection, and
 * no credit yet.
 * @type {(count: number, stream: string, from: unknown, received: Tally) => Promise<Raw[]>}
 */
async function subscribeMany(count, stream, from, received) {
  const readers = [];
  while (readers.length < count) {
    const raw = await Raw.open(port);
    raw.handlers[Key.deliver] = (fields) => {
      raw.send(Key.credit, u8(0), u16(1));
      fields.take(CHUNK_COUNT_POSITION);
      received.add(fields.u32());
    };
    await raw.subscribe(0, stream, from, 0);
    readers.push(raw);
  }
  return readers;
}

/** @param {Raw[]} readers */
function giveCredit(readers) {
  for (const raw of readers) raw.send(Key.credit, u8(0), u16(CREDIT));
}

/** @param {number} count */
const smallEntries = (count) => Array.from({ length: count }, (_, id) => ({ id, message: data(Buffer.alloc(BODY_BYTES)) }));

/** 100 subscriptions follow a fifth of the messages, and 100 more replay them. @param {number} messages */
async function crowd(messages) {
  const [subscriptions, entries] = [100, smallEntries(1000)];
  const rounds = Math.ceil(messages / 5 / entries.length);
  const publisher = await Raw.open(port);
  await publisher.create("crowd");
  await publisher.declare(0, "crowd");
  for (const [name, publishes] of [["follow", rounds], ["replay", 0]]) {
    const received = new Tally();
    const readers = await subscribeMany(subscriptions, "crowd", From.first, received);
    const { cpu } = await timed(async () => {
      giveCredit(readers);
      for (let round = 0; round < publishes; ++round) await publisher.publish(0, entries);
      await received.reach(subscriptions * rounds * entries.length);
    });
    report(`crowd_${name}_cpu_ms`, 1000 * cpu);
    for (const raw of readers) raw.end();
  }
  publisher.end();
}

async function fanout() {
  const [rounds, perRound, backlogMb, live] = [100, 100, 500, 999];
  const [publisher, stalled, received] = [await Raw.open(port), await Raw.open(port), new Tally()];
  await publisher.create("fanout");
  await publisher.declare(0, "fanout");
  await stalled.subscribe(0, "fanout", From.first, 65535);
  stalled.socket.pause();
  const megabyte = [{ id: 0, message: data(Buffer.alloc(1e6)) }];
  for (let sent = 0; sent < backlogMb; ++sent) await publisher.publish(0, megabyte);

  const readers = await subscribeMany(live, "fanout", From.next, received);
  giveCredit(readers);
  const entries = smallEntries(perRound);
  const times = [];
  for (let round = 1; round <= rounds; ++round) {
    const start = performance.now();
    await publisher.publish(0, entries);
    await received.reach(round * perRound * live);
    times.push(performance.now() - start);
  }
  times.sort((a, b) => a - b);
  report("backlog_mb", backlogMb);
  report("fanned_out", received.count);
  report("fanout_p50_ms", times[rounds / 2]);
  report("fanout_max_ms", times.at(-1));
  for (const raw of [publisher, stalled, ...readers]) raw.end();
}

const loads = { traffic, crowd, fanout };
loads[process.argv[4]](Number(process.argv[5]));
