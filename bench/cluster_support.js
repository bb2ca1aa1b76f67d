// What the parts of bench/cluster share.
"use strict";
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { Cluster } = require("../tests/serve/support/cluster");
const { eventually } = require("../tests/serve/support/harness");
const { Raw, data } = require("../tests/serve/support/raw");

const BODY_BYTES = 100;
const CLOCK_TICKS_PER_SECOND = 100;
const message = data(Buffer.alloc(BODY_BYTES));

const report = (name, value, decimals = 0) => console.log(name, value.toFixed(decimals));
const secondsSince = (startMs) => (performance.now() - startMs) / 1000;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** In user and kernel mode, with the threads that have ended. @type {(pids: number[]) => number} */
function cpuSeconds(pids) {
  const ticksOf = (pid) => fs.readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").slice(11, 13);
  return sum(pids.flatMap(ticksOf).map(Number)) / CLOCK_TICKS_PER_SECOND;
}

async function startCluster(options) {
  const cluster = new Cluster();
  await cluster.prepare(options);
  await cluster.start();
  return cluster;
}

/** Returns the ports of its replicas, the leader's first. */
async function createStream(port, stream, replicas) {
  const raw = await Raw.open(port);
  assert.equal(await raw.create(stream, { "initial-cluster-size": `${replicas}` }), 1);
  let found;
  await eventually(async () => {
    [found] = await raw.metadata([stream]);
    return found.leader && found.replicas.length === replicas - 1;
  }, 20);
  raw.end();
  return [found.leader, ...found.replicas];
}

async function openPublisher(port, stream) {
  const raw = await Raw.open(port);
  assert.equal(await raw.declare(0, stream), 1);
  return raw;
}

/** With one message in flight, in microseconds, and sorted. */
async function confirmTimes(publisher, seconds) {
  const times = [];
  for (const start = performance.now(); secondsSince(start) < seconds;) {
    const sent = performance.now();
    assert.deepEqual(await publisher.publish(0, [{ id: 0, message }]), { 0: 1 });
    times.push(1e6 * secondsSince(sent));
  }
  return times.sort((a, b) => a - b);
}

/** Calls the part that the command line names, with the other arguments. */
async function runPart(parts) {
  // An exit ends the servers, which a signal's default would not.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
  const [name, ...args] = process.argv.slice(2);
  await parts[name](...args.map((arg) => (/^\d+$/.test(arg) ? Number(arg) : arg)));
}

module.exports = {
  BODY_BYTES, message, report, secondsSince, sum, cpuSeconds, startCluster, createStream, openPublisher,
  confirmTimes, runPart,
};
