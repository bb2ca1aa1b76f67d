// The loads of bench/server: node server_load.js PORT PID traffic MESSAGES, or PORT PID fanout.
// Prints lines of NAME VALUE.
"use strict";
const fs = require("node:fs");
const { connect, Offset } = require("rabbitmq-stream-js-client");
const { creditsOnChunkCompleted } = require("rabbitmq-stream-js-client/dist/consumer_credit_policy");
const { Raw, Key, From, parseChunk, data, u8, u16 } = require("../tests/serve/support/raw");

const [port, pid] = process.argv.slice(2, 4).map(Number);
const BODY_BYTES = 100;
const FILTER_VALUES = 100;
const MAX_UNCONFIRMED = 10_000;
const CREDIT = 10;
const TICKS_PER_SECOND = 100;

/** @type {(name: string, value: number) => void} */
const report = (name, value) => console.log(name, Math.round(value));

/** Of all the server's threads, in user and kernel mode. @returns {number} */
function cpuSeconds() {
  const fields = fs.readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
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
  const perCpuSecond = (/** @type {number} */ cpu) => messages / Math.max(cpu, 1 / TICKS_PER_SECOND);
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

// Frame by frame, since the official client could not take in this much.
async function fanout() {
  const [rounds, perRound, backlogMb, live] = [100, 100, 500, 999];
  const [publisher, stalled, received] = [await Raw.open(port), await Raw.open(port), new Tally()];
  await publisher.create("fanout");
  await publisher.declare(0, "fanout");
  await stalled.subscribe(0, "fanout", From.first, 65535);
  stalled.socket.pause();
  const megabyte = [{ id: 0, message: data(Buffer.alloc(1e6)) }];
  for (let sent = 0; sent < backlogMb; ++sent) await publisher.publish(0, megabyte);

  const readers = [];
  while (readers.length < live) {
    const raw = await Raw.open(port);
    raw.handlers[Key.deliver] = (fields) => {
      raw.send(Key.credit, u8(0), u16(1));
      received.add(parseChunk(fields).count);
    };
    await raw.subscribe(0, "fanout", From.next, CREDIT);
    readers.push(raw);
  }
  const entries = Array.from({ length: perRound }, (_, id) => ({ id, message: data(Buffer.alloc(BODY_BYTES)) }));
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

if (process.argv[4] === "traffic") traffic(Number(process.argv[5]));
else fanout();
