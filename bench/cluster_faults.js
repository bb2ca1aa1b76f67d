// The parts of bench/cluster in which something dies. Prints lines of NAME VALUE.
//   node cluster_faults.js failover ROUNDS | outages SECONDS | partitions COUNT IDLE_SECONDS
"use strict";
const assert = require("node:assert/strict");
const { setTimeout: sleep } = require("node:timers/promises");
const { eventually, range } = require("../tests/serve/support/harness");
const { Raw, Key } = require("../tests/serve/support/raw");
const {
  message, report, secondsSince, sum, cpuSeconds, startCluster, createStream, openPublisher, confirmTimes, runPart,
} = require("./cluster_support");

const RETRY_MS = 10;
// Longer than the nodes take to give up on a silent peer.
const MINORITY_SECONDS = 5;
const stream = "measured";

/** Asks a survivor who leads, until another node does and has confirmed a message. */
async function confirmElsewhere(survivor, oldPort) {
  await eventually(async () => {
    const [{ leader }] = await survivor.metadata([stream]);
    if (!leader || leader === oldPort) return false;
    const raw = await Raw.open(leader);
    const isConfirmed = (await raw.declare(0, stream)) === 1 && (await raw.publish(0, [{ id: 0, message }]))[0] === 1;
    raw.end();
    return isConfirmed;
  }, RETRY_MS);
}

/** The fault meets a leader that has a message in flight. */
async function secondsToResume(cluster, fault) {
  const leader = cluster.named((await cluster.settled(stream)).leader);
  const [publisher, survivor] = [await openPublisher(leader.port, stream), await Raw.open(leader.others[0].port)];
  await confirmTimes(publisher, 0.3);
  publisher.sendPublish(0, [{ id: 0, message }]);
  const start = performance.now();
  await fault(leader);
  await confirmElsewhere(survivor, leader.port);
  const seconds = secondsSince(start);
  for (const raw of [publisher, survivor]) raw.end();
  await (leader.isRunning ? leader.resume() : leader.start());
  return seconds;
}

async function failover(rounds) {
  const cluster = await startCluster();
  await createStream(cluster.nodes[0].port, stream, 3);
  for (let round = 0; round < rounds; ++round) {
    report("after_kill", await secondsToResume(cluster, (node) => node.kill()), 3);
    report("after_stop", await secondsToResume(cluster, (node) => node.pause()), 3);
  }
  await cluster.kill();
}

async function outages(seconds) {
  const cluster = await startCluster();
  const [port] = await createStream(cluster.nodes[0].port, stream, 3);
  const publisher = await openPublisher(port, stream);
  report("with_etcd", (await confirmTimes(publisher, seconds)).length / seconds);
  await cluster.etcd.kill();
  await cluster.onPort(port).untilMetric("etcd_up", 0);
  report("without_etcd", (await confirmTimes(publisher, seconds)).length / seconds);
  await cluster.etcd.start();

  await Promise.all(cluster.onPort(port).others.map((node) => node.kill()));
  let confirms = 0;
  publisher.handlers[Key.confirm] = () => ++confirms;
  for (const start = performance.now(); secondsSince(start) < MINORITY_SECONDS; await sleep(RETRY_MS)) {
    publisher.sendPublish(0, [{ id: 0, message }]);
  }
  report("from_minority", confirms);
  await cluster.kill();
}

/** Until these nodes, each by its own word, lead all the partitions between them. */
async function untilLed(nodes, names) {
  const clients = await Promise.all(nodes.map(({ port }) => Raw.open(port)));
  const countLed = async (raw, at) => (await raw.metadata(names)).filter(({ leader }) => leader === nodes[at].port).length;
  await eventually(async () => sum(await Promise.all(clients.map(countLed))) === names.length, 100);
  for (const raw of clients) raw.end();
}

async function partitions(count, idleSeconds) {
  assert.ok(count > 1, "a super stream needs several partitions");
  const cluster = await startCluster();
  const names = range(0, count).map((number) => `${stream}-${number}`);
  const created = performance.now();
  await cluster.command("create", stream, "--partitions", `${count}`, "--replicas", "3");
  await untilLed(cluster.nodes, names);
  report("first_leaders", secondsSince(created), 2);

  await cluster.allSettled();
  await sleep(2000);
  const groups = { idle_percent: cluster.nodes.map(({ pid }) => pid), etcd_idle_percent: [cluster.etcd.child.pid] };
  const before = Object.values(groups).map(cpuSeconds);
  await sleep(1000 * idleSeconds);
  Object.entries(groups).forEach(([name, pids], at) => report(name, (100 * (cpuSeconds(pids) - before[at])) / idleSeconds, 1));

  const killed = performance.now();
  await cluster.nodes[0].kill();
  await untilLed(cluster.running, names);
  report("new_leaders", secondsSince(killed), 2);
  await cluster.kill();
}

runPart({ failover, outages, partitions });
