// One row of bench/server-cost: node server_cost.js STREAMS DESCRIPTORS IDLE_SECONDS.
"use strict";
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Raw, Key, From, data, u8, u16 } = require("../tests/serve/support/raw");
const { Server, sluice } = require("../tests/serve/support/server");

const [streams, descriptors, idleSeconds] = process.argv.slice(2).map(Number);
const BACKLOG_MESSAGES = 100;
const BACKLOG_MESSAGE_BYTES = 200_000;

/** The time that all its threads have run. @type {(server: Server) => number} */
function cpuNanoseconds(server) {
  const tasks = `/proc/${server.child.pid}/task`;
  return fs.readdirSync(tasks).reduce((sum, task) => sum + parseInt(fs.readFileSync(`${tasks}/${task}/schedstat`, "utf8")), 0);
}

/** Two for each stream. @type {(server: Server) => Promise<Raw[]>} */
async function connectAll(server) {
  const clients = [];
  while (clients.length < 2 * streams) clients.push(await Raw.open(server.port));
  return clients;
}

/** @type {(server: Server) => Promise<number[]>} */
async function measureStreams(server) {
  for (let number = 0; number < streams; ++number) sluice(["append", server.path(`s${number}`)], "{}\n");
  const clients = await connectAll(server);
  const streamOf = (number) => `s${number % streams}`;
  for (const [number, raw] of clients.entries()) await raw.subscribe(0, streamOf(number));
  await sleep(1000);
  const before = cpuNanoseconds(server);
  await sleep(1000 * idleSeconds);
  const idlePercent = (cpuNanoseconds(server) - before) / (idleSeconds * 1e7);
  const threads = server.countOf("task");

  const stored = await Promise.all(clients.map(async (raw, number) =>
    (await raw.declare(0, streamOf(number))) === 1 && (await raw.publish(0, [{ id: 0, message: data("x") }]))[0] === 1));
  const used = server.countOf("fd");
  for (const raw of clients) raw.end();
  return [threads, idlePercent.toFixed(2), used, stored.filter((is) => !is).length];
}

/** Resident memory above what it was before they came. @type {(server: Server) => Promise<number[]>} */
async function measureStalled(server) {
  const publisher = await Raw.open(server.port);
  await publisher.create("backlog");
  await publisher.declare(0, "backlog");
  const message = data(Buffer.alloc(BACKLOG_MESSAGE_BYTES));
  for (let id = 0; id < BACKLOG_MESSAGES; ++id) await publisher.publish(0, [{ id, message }]);
  publisher.end();
  const before = server.memoryMiB("VmRSS");
  const clients = await connectAll(server);
  for (const raw of clients) {
    await raw.subscribe(0, "backlog", From.first, 0);
    raw.socket.pause();
    raw.send(Key.credit, u8(0), u16(BACKLOG_MESSAGES));
  }
  await sleep(1000 * idleSeconds);
  const stalled = server.memoryMiB("VmRSS") - before;
  for (const raw of clients) raw.end();
  await sleep(1000 * idleSeconds);
  return [stalled, server.memoryMiB("VmRSS") - before].map(Math.round);
}

async function main() {
  const figures = [];
  for (const measure of [measureStreams, measureStalled]) {
    const server = await Server.start([], undefined, { descriptors });
    figures.push(...(await measure(server)));
    await server.kill();
  }
  console.log(figures.join(" "));
}

main();
