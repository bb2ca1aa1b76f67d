// Seeded rounds of faults under a named publisher. The long run:
//   SLUICE_CHAOS_ROUNDS=100 SLUICE_CHAOS_SEED=1 tests/serve/run Cluster/Chaos
"use strict";
const assert = require("node:assert/strict");
const { createHash } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const { clusterTest, bodyOf } = require("../support/cluster_harness");
const { eventually, range, PATIENCE_MS } = require("../support/harness");
const { Raw, Key, From, parseChunk, u8, u16 } = require("../support/raw");
const { sluice } = require("../support/server");

const ROUNDS = Number(process.env.SLUICE_CHAOS_ROUNDS ?? 5);
const SEED = process.env.SLUICE_CHAOS_SEED ?? "1";
const MAX_ROUND_MS = 20_000;
const MAX_BRIEF_FAULT_MS = 2500;
const stream = "chaos";

// Each gets the cluster, the leader and the followers. Confirms must go on while these last.
const survivable = {
  "SIGKILL of the leader": (c, leader) => leader.kill(),
  "SIGKILL of a follower": (c, leader, [follower]) => follower.kill(),
  "SIGSTOP of the leader": (c, leader) => leader.pause(),
  "SIGSTOP of a follower": (c, leader, [follower]) => follower.pause(),
  "the leader cut off": (c, leader, followers) => c.network.cut(leader, followers),
  "the leader unheard": (c, leader, followers) => followers.forEach((each) => c.network.cutOneWay(leader, each)),
  "the leader deaf": (c, leader, followers) => followers.forEach((each) => c.network.cutOneWay(each, leader)),
  "one link cut": (c, leader, [follower]) => c.network.cut(leader, [follower]),
  "SIGKILL of the leader, with a follower behind": async (c, leader, [follower]) => {
    c.network.cut(leader, [follower]);
    await sleep(200);
    await leader.kill();
  },
};
// These end after a random time, which may be in the middle of an election.
const brief = {
  "SIGKILL of a majority": (c, leader, [follower]) => Promise.all([leader.kill(), follower.kill()]),
  "SIGKILL of all": (c) => Promise.all(c.nodes.map((node) => node.kill())),
  "a brief SIGSTOP of the leader": (c, leader) => leader.pause(),
  "every link cut": (c) => c.nodes.forEach((node) => c.network.cut(node, node.others)),
  "SIGKILL of the leader, and SIGSTOP of etcd": (c, leader) => {
    c.etcd.child.kill("SIGSTOP");
    return leader.kill();
  },
};

// From 0 to below `limit`, and the same for the same seed and question.
const draw = (question, limit) => createHash("sha256").update(`${SEED} ${question}`).digest().readUInt32BE() % limit;

// Each fault has its turn before any has another.
function faultOf(round) {
  const names = Object.keys({ ...survivable, ...brief });
  const rank = (name) => draw(`${Math.floor(round / names.length)} ${name}`, 2 ** 32);
  return names.sort((a, b) => rank(a) - rank(b))[round % names.length];
}

async function endFaults(c) {
  c.etcd.child.kill("SIGCONT");
  c.network.heal();
  await Promise.all(c.nodes.map((node) => (node.isRunning ? node.resume() : node.start())));
}

// Follows the stream on one node through all faults, and keeps what it was shown at each offset.
class Witness {
  bodies = [];
  isDone = false;

  constructor(node) {
    this.node = node;
    this.watching = this.watch();
  }

  async watch() {
    while (!this.isDone) {
      await this.subscribe().catch(() => {}); // The node is down.
      this.raw?.end();
      await sleep(100);
    }
  }

  async subscribe() {
    const raw = (this.raw = await Raw.open(this.node.port));
    raw.handlers[Key.deliver] = (fields) => {
      const { offset, messages } = parseChunk(fields);
      assert.equal(offset, this.bodies.length, `${this.node.name} skipped or repeated an offset`);
      this.bodies.push(...messages.map(bodyOf));
      raw.send(Key.credit, u8(0), u16(1));
    };
    if (!this.isDone && (await raw.subscribe(0, stream, From.offset(this.bodies.length))) === 1) await raw.next(Key.metadataUpdate);
  }

  async stop() {
    this.isDone = true;
    this.raw?.end();
    await this.watching;
  }
}

// A diff of lists this long would take minutes.
function assertSame(actual, expected, what) {
  const at = expected.findIndex((item, index) => item !== actual[index]);
  assert.equal(at, -1, `${what} has ${actual[at]} at offset ${at}, and not ${expected[at]}`);
  assert.equal(actual.length, expected.length, `${what} has too many`);
}

clusterTest(`every confirmed id is on every replica once, in order, after ${ROUNDS} rounds of faults`, async (c, context) => {
  await c.create(stream, { "stream-max-segment-size-bytes": 1 << 20 });
  const publisher = c.steadyPublisher(stream);
  const witnesses = c.nodes.map((node) => new Witness(node));
  await publisher.progress();

  for (const round of range(0, ROUNDS)) {
    const [fault, leader] = [faultOf(round), await c.leader(stream)];
    const followers = draw(`${round} follower`, 2) ? leader.others : leader.others.reverse();
    console.log(`round ${round + 1}: ${fault}, while ${leader.name} leads`);
    await (survivable[fault] ?? brief[fault])(c, leader, followers);
    await (fault in survivable ? publisher.progress() : sleep(draw(`${round} length`, MAX_BRIEF_FAULT_MS)));
    await endFaults(c);
    await publisher.progress();
  }

  await publisher.finish();
  const ids = range(1, publisher.confirmed.length + 1);
  assertSame(publisher.confirmed.sort((a, b) => a - b), ids, "the list of confirms");
  const { epoch } = await c.settled(stream);
  await eventually(() => witnesses.every(({ bodies }) => bodies.length >= ids.length));
  await Promise.all(witnesses.map((witness) => witness.stop()));
  await c.stop();

  // A message that is sent again has a later time in it, so a record that was taken back would show.
  const shown = witnesses[0].bodies;
  assertSame(shown.map((body) => JSON.parse(body).id), ids, "the stream");
  for (const { node, bodies } of witnesses) {
    assertSame(bodies, shown, `the subscription on ${node.name}`);
    assertSame(sluice(["read", node.path(stream)]).trimEnd().split("\n"), shown, `the disk of ${node.name}`);
    sluice(["verify", node.path(stream)]);
  }
  context.diagnostic(`seed ${SEED}: ${ROUNDS} rounds, ${epoch} epochs, ${ids.length} ids confirmed`);
}, { cuttable: true, timeout: PATIENCE_MS + ROUNDS * MAX_ROUND_MS });
