// The handshake, heartbeats, limits and bad frames.
"use strict";
const assert = require("node:assert/strict");
const os = require("node:os");
const { test, sluiceTest, differs, eventually, range, publishAll, consume } = require("./support/harness");
const { Key, REPLY, data, u8, u16, u32, u64, str, bytes, list, map, frame, join } = require("./support/raw");
const { scratch, trySluice } = require("./support/server");

async function closeCode(raw) {
  const close = await raw.next(Key.close);
  close.u32();
  return close.u16();
}

test("the official client connects, and finds filtering switched on", async (s) => {
  const client = await s.client();
  assert.equal(client.locatorConnection.peerProperties.product, differs({ sluice: "Sluice", rabbitmq: "RabbitMQ" }));
  assert.ok(client.locatorConnection.isFilteringEnabled);
  assert.equal(client.getConnectionInfo().port, s.port);
  const listed = [1, 2, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 22, 23, 24, 25, 28, 29, 30];
  assert.deepEqual(
    client.serverVersions.map(({ key, maxVersion }) => [key, maxVersion]).sort((a, b) => a[0] - b[0]),
    differs({ sluice: [...listed, 31], rabbitmq: listed }).map((key) => [key, key === 2 ? 2 : 1]));
});

test("a wrong password, mechanism or virtual host is refused, and the socket closed", async (s) => {
  const [password, mechanism, host] = [s.socket(), s.socket(), s.socket()];
  assert.equal(await password.login("guest", "wrong"), 8);
  assert.equal(await mechanism.login("guest", "guest", "MAGIC"), 7);
  assert.equal(await host.login(), 1);
  const tune = await host.next(Key.tune);
  assert.deepEqual([tune.u32(), tune.u32()], [1 << 20, 60]);
  host.send(Key.tune | REPLY, u32(0), u32(0));
  assert.equal(await host.code(Key.open, str("other")), 12);
  await Promise.all([password.closed, mechanism.closed, host.closed]);
});

test("a login can be renewed, but not for another user", async (s) => {
  const raw = await s.raw();
  assert.equal(await raw.code(Key.authenticate, str("PLAIN"), bytes("\0guest\0guest")), 1);
  // RabbitMQ checks the password first.
  assert.equal(await raw.code(Key.authenticate, str("PLAIN"), bytes("\0other\0guest")), differs({ sluice: 21, rabbitmq: 8 }));
  await raw.closed;
});

sluiceTest("nothing is done before a login", async (s) => {
  for (const [key, fields] of [[Key.create, [str("early"), map({})]], [Key.open, str("/")]]) {
    const raw = s.socket();
    raw.send(key, u32(1), fields);
    assert.equal(await closeCode(raw), 16);
    await raw.closed;
  }
  assert.equal(await (await s.raw()).create("early"), 1);
});

sluiceTest("a silent peer and a slow handshake are dropped, and a peer with a heartbeat is not", async (s) => {
  const official = await s.client({ heartbeat: 2 });
  const [silent, beating, slow] = [await s.raw({ heartbeat: 1 }), await s.raw({ heartbeat: 1 }), s.socket()];
  const timer = setInterval(() => {
    beating.send(Key.heartbeat);
    slow.send(Key.heartbeat);
  }, 200);
  try {
    await silent.next(Key.heartbeat);
    await Promise.all([silent.closed, slow.closed]);
    assert.equal(await beating.create(s.name()), 1);
    assert.ok(await official.createStream({ stream: s.name() }));
  } finally {
    clearInterval(timer);
  }
});

test("an unknown command is answered with Close", async (s) => {
  const raw = await s.raw();
  raw.send(999, u32(1));
  assert.equal(await closeCode(raw), 13);
});

sluiceTest("a malformed or oversized frame closes that connection only, and stores nothing", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const [publisher, received] = [await client.declarePublisher({ stream }), await consume(client, { stream })];
  const good = [u64(1), bytes(data("from a bad frame"))];
  for (const [code, bad] of [
    [13, u32(0)],
    [13, frame(Key.create, [u32(1), u16(500), "short"])],
    [13, frame(Key.metadata, [u32(1), u32(0xffffffff)])],
    [13, frame(Key.subscribe, [u32(1), u8(0), str(stream), u16(9), u16(1)])],
    [13, frame(Key.publish, [u8(0), u32(2), good, u64(2), u32(99)])],
    [13, frame(Key.publish, [u8(0), u32(1), good, "more"])],
    [13, frame(Key.publish, [u8(0), u32(1), good], 3)],
    [13, join(u32((65 << 20) + 1), u16(Key.publish), u16(3), u8(0), u32(2), good)],
    [13, join(u32((65 << 20) + 1), u16(Key.publish), u16(1), u8(0), u32(1), good)],
    [13, join(u32((65 << 20) + 1), u16(Key.publish), u16(1), u8(0), u32(2), u64(1), u32(66 << 20))],
    [14, join(u32((65 << 20) + 1), u16(Key.metadata))],
    [14, join(u32((4 << 20) + 1), u16(Key.metadata))],
    [14, join("GET / HTTP/1.1\r\n\r\n")],
  ]) {
    const raw = await s.raw();
    assert.equal(await raw.declare(0, stream), 1);
    raw.socket.write(bad);
    assert.equal(await closeCode(raw), code);
    await raw.closed;
  }
  for (const bad of [u32(20_000), join(u32((65 << 20) + 1), u16(Key.publish))]) {
    const anonymous = s.socket();
    anonymous.socket.write(bad);
    assert.equal(await closeCode(anonymous), 14);
  }

  await publishAll(publisher, ["still here"]);
  assert.deepEqual(await received.bodies(1), ["still here"]);
});

test("frames may arrive in pieces, or many at once", async (s) => {
  const [raw, stream] = [await s.raw(), s.name()];
  const all = join(
    frame(Key.create, [u32(101), str(stream), map({})]),
    frame(Key.declarePublisher, [u32(102), u8(0), str(""), str(stream)]),
    frame(Key.publish, [u8(0), list([7], (id) => [u64(id), bytes(data("x"))])]));
  for (const byte of all.subarray(0, 9)) await new Promise((sent) => raw.socket.write(u8(byte), sent));
  raw.socket.write(all.subarray(9));
  assert.deepEqual(await raw.answers(1), { 7: 1 });
});

sluiceTest("connections beyond the limit are closed, until one leaves", async (s) => {
  const [first] = [await s.raw(), await s.raw()];
  await assert.rejects(s.raw(), /closed/);
  assert.equal(await first.code(Key.close, u16(1), str("done")), 1);
  await eventually(() => s.raw().then(Boolean, () => false));
}, ["--max-connections", "2"]);

sluiceTest("clients are told the advertised address", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const [{ leader }] = await client.queryMetadata({ streams: [stream] });
  assert.deepEqual([leader.host, leader.port], ["localhost", 1234]);
  assert.equal(client.getConnectionInfo().port, 1234);
}, ["--advertised-host", "localhost", "--advertised-port", "1234"]);

sluiceTest("--workers sets the number of threads that write", async (s) => {
  for (const count of ["0", "100000"]) {
    const { status, stderr } = trySluice(["serve", scratch(), "--workers", count]);
    assert.match(`${status} ${stderr}`, /^2 .*--workers must be from 1 to/);
  }
  const threads = [];
  for (const count of range(1, Math.min(2, os.availableParallelism()) + 1)) {
    await s.server?.stop();
    await s.start(["--workers", `${count}`]);
    threads.push(s.server.countOf("task"));
  }
  assert.equal(new Set(threads).size, threads.length);
  assert.equal(threads[0], Math.min(...threads));
}, null);
