// The parts of bench/cluster that time publishing. Prints lines of NAME VALUE.
//   node cluster_load.js load ROUNDS SECONDS [RABBITMQ_PORT RABBITMQ_DIRECTORY]
//   node cluster_load.js flush ROUNDS SECONDS SHIM DELAY_US
"use strict";
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const { setTimeout: sleep } = require("node:timers/promises");
const { connect } = require("rabbitmq-stream-js-client");
const { eventually, range } = require("../tests/serve/support/harness");
const { Raw, Key, frame, join, list, bytes, str, u8, u64 } = require("../tests/serve/support/raw");
const { Server } = require("../tests/serve/support/server");
const {
  BODY_BYTES, message, report, secondsSince, cpuSeconds, startCluster, createStream, openPublisher, confirmTimes, runPart,
} = require("./cluster_support");

const NODES = 5;
const FRAME_MESSAGES = 100;
const MAX_UNCONFIRMED = 10_000;
const WARM_UP_SECONDS = 0.2;
const RABBITMQ_START_SECONDS = 120;

const percentile = (sorted, percent) => sorted[Math.floor(((sorted.length - 1) * percent) / 100)];

/** Counts messages, and holds a sender back while too many are unconfirmed. */
class Window {
  sent = 0;
  confirmed = 0;
  wake = () => {};

  confirm(count) {
    this.confirmed += count;
    this.wake();
  }

  async drainTo(unconfirmed) {
    while (this.sent - this.confirmed > unconfirmed) await new Promise((resolve) => (this.wake = resolve));
  }

  /** `sendFrame` sends FRAME_MESSAGES. Returns how many were confirmed. */
  async fill(seconds, sendFrame) {
    const before = this.confirmed;
    for (const start = performance.now(); secondsSince(start) < seconds;) {
      this.sent += FRAME_MESSAGES;
      await sendFrame();
      if (this.sent - this.confirmed >= MAX_UNCONFIRMED) await this.drainTo(MAX_UNCONFIRMED / 2);
    }
    await this.drainTo(0);
    return this.confirmed - before;
  }
}

/** These cost the client so little that the servers set the rate. */
async function readyMadeFrames(port, stream, window) {
  const raw = await openPublisher(port, stream);
  const entry = join(u64(0), bytes(message));
  const ready = frame(Key.publish, [u8(0), list(range(0, FRAME_MESSAGES), () => entry)]);
  let lastId = 0;
  // Only the low half of each id is written.
  const sendFrame = () => {
    const copy = Buffer.from(ready);
    for (let at = copy.length - FRAME_MESSAGES * entry.length; at < copy.length; at += entry.length) {
      copy.writeUInt32BE(++lastId, at + 4);
    }
    raw.socket.write(copy);
  };
  raw.handlers[Key.publishError] = () => assert.fail("a message was refused");
  raw.handlers[Key.confirm] = (fields) => {
    fields.u8();
    window.confirm(fields.u32());
  };
  return { sendFrame, close: () => raw.end() };
}

async function officialClient(port, stream, window) {
  const client = await connect({ hostname: "127.0.0.1", port, username: "guest", password: "guest", vhost: "/" });
  const [publisher, body] = [await client.declarePublisher({ stream }), Buffer.alloc(BODY_BYTES)];
  publisher.on("publish_confirm", (code, ids) => {
    assert.ok(!code, `a message got code ${code}`);
    window.confirm(ids.length);
  });
  const sendFrame = async () => {
    for (let sent = 0; sent < FRAME_MESSAGES; ++sent) await publisher.send(body);
  };
  return { sendFrame, close: () => client.close() };
}

/** A confirm does not wait for the slowest followers, whose work must count too. */
async function untilCopied(ports, stream) {
  const clients = await Promise.all(ports.map((port) => Raw.open(port)));
  const committedOf = async (raw) => (await raw.stats(stream)).committed_chunk_id;
  await eventually(async () => new Set(await Promise.all(clients.map(committedOf))).size === 1);
  for (const raw of clients) raw.end();
}

/** A system has a `name`, the `port` of a node, and `pidsOf`, the processes that serve some ports. */
async function measureStream(system, replicas, stream, seconds) {
  const ports = await createStream(system.port, stream, replicas);
  const [pids, prefix] = [system.pidsOf(ports), `${system.name}.${replicas}`];
  const publisher = await openPublisher(ports[0], stream);
  await confirmTimes(publisher, WARM_UP_SECONDS);
  const times = await confirmTimes(publisher, seconds / 2);
  for (const percent of [50, 99]) report(`${prefix}.p${percent}`, percentile(times, percent));

  for (const [name, open] of Object.entries({ client: officialClient, frames: readyMadeFrames })) {
    const window = new Window();
    const { sendFrame, close } = await open(ports[0], stream, window);
    await window.fill(WARM_UP_SECONDS, sendFrame);
    await untilCopied(ports, stream);
    const [cpuBefore, start] = [cpuSeconds(pids), performance.now()];
    const messages = await window.fill(seconds, sendFrame);
    report(`${prefix}.${name}_rate`, messages / secondsSince(start));
    await untilCopied(ports, stream);
    report(`${prefix}.${name}_per_cpu`, messages / (cpuSeconds(pids) - cpuBefore));
    await close();
  }
  assert.equal(await publisher.code(Key.delete, str(stream)), 1);
  publisher.end();
  // So that the next turn does not wait for this one's writes.
  execFileSync("sync", ["--file-system", os.tmpdir()]);
}

/** The nodes that bench/rabbitmq is starting. */
async function awaitRabbitmq(port, directory) {
  const start = performance.now();
  for (const node of range(0, NODES)) {
    while (!(await Raw.open(port + 3 * node).then((raw) => raw.end() ?? true, () => false))) {
      assert.ok(secondsSince(start) < RABBITMQ_START_SECONDS, "RabbitMQ did not start");
      await sleep(200);
    }
  }
  const pidOf = (nodePort) => Number(fs.readFileSync(`${directory}/node${(nodePort - port) / 3}/pid`, "utf8"));
  return { name: "rabbitmq", port, pidsOf: (ports) => ports.map(pidOf) };
}

async function load(rounds, seconds, rabbitmqPort, rabbitmqDirectory) {
  const others = rabbitmqPort ? [await awaitRabbitmq(rabbitmqPort, rabbitmqDirectory)] : [];
  const cluster = await startCluster({ size: NODES });
  const pidsOf = (ports) => [cluster.etcd.child.pid, ...ports.map((port) => cluster.onPort(port).pid)];
  const systems = [{ name: "sluice", port: cluster.nodes[0].port, pidsOf }, ...others];
  for (const round of range(0, rounds)) {
    for (const replicas of [1, 3, 5]) {
      for (const system of systems) await measureStream(system, replicas, `load-${replicas}-${round}`, seconds);
    }
  }
  await cluster.kill();
}

/** A server that is in no cluster, in turns with streams of 3 and 5 replicas. */
async function compareConfirms(prefix, env, rounds, seconds) {
  const [server, cluster] = [await Server.start([], undefined, { env }), await startCluster({ size: NODES, env })];
  const publishers = {};
  for (const [name, { port }, replicas] of [["alone", server, 1], ["3", cluster.nodes[0], 3], ["5", cluster.nodes[0], 5]]) {
    const [leader] = await createStream(port, name, replicas);
    publishers[name] = await openPublisher(leader, name);
    await confirmTimes(publishers[name], WARM_UP_SECONDS);
  }
  for (let round = 0; round < rounds; ++round) {
    for (const [name, publisher] of Object.entries(publishers)) {
      report(`${prefix}.${name}`, percentile(await confirmTimes(publisher, seconds / 4), 50));
    }
  }
  await Promise.all([server.kill(), cluster.kill()]);
}

async function flush(rounds, seconds, shim, delayUs) {
  await compareConfirms("plain", {}, rounds, seconds);
  await compareConfirms("slow", { SLUICE_IO: "posix", LD_PRELOAD: shim, SLUICE_FLUSH_DELAY_US: `${delayUs}` }, rounds, seconds);
}

runPart({ load, flush });
