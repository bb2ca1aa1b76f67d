// Retention under the server, and settings that another process changes.
"use strict";
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { sluiceTest, eventually, range } = require("./support/harness");
const { Key, data } = require("./support/raw");
const { sluice } = require("./support/server");

const count = (directory) => Number(sluice(["read", directory, "--count"]));

sluiceTest("a stream that the command made expires without any client, and stays free for the command", async (s) => {
  const [made, altered] = [s.server.path("made"), s.server.path("altered")];
  sluice(["create", made, "--max-age", "2s"]);
  for (const directory of [made, altered]) sluice(["append", directory], "{}\n{}\n");
  await eventually(() => count(made) === 0);
  assert.equal(count(altered), 2);

  sluice(["alter", altered, "--max-age", "1h"]);
  sluice(["append", made], "{}\n");
  await eventually(() => count(made) === 0);
  assert.equal(count(altered), 2);
});

sluiceTest("a corrected limit is the one that is applied, and the one that Create is compared with", async (s) => {
  const stream = await s.stream({ "max-age": "1h" });
  const raw = await s.raw();
  await raw.declare(0, stream);
  await raw.publish(0, range(0, 10).map((id) => ({ id, message: data("x") })));
  await s.server.stop();
  sluice(["alter", s.server.path(stream), "--max-age", "180d"]);
  await s.start();
  const again = await s.raw();
  assert.equal(await again.create(stream, { "max-age": "180D" }), 5);
  for (const other of [{ "max-age": "1h" }, { "max-age": "1s" }, {}]) assert.equal(await again.create(stream, other), 17);
  assert.equal(count(s.server.path(stream)), 10);

  const made = s.server.path("made");
  sluice(["create", made, "--max-age", "1h"]);
  assert.equal(await again.create("made"), 5);
  sluice(["alter", made, "--max-age", "2h"]);
  assert.equal(await again.create("made", { "max-age": "1h" }), 17);
  assert.equal(await again.create("made", { "max-age": "2h" }), 5);
});

sluiceTest("a limit that was corrected while the server was down is never applied", async (s) => {
  const directory = s.server.path("typo");
  await s.server.stop();
  sluice(["create", directory, "--max-age", "3s"]);
  sluice(["append", directory], "{}\n{}\n");
  await sleep(4000);
  sluice(["alter", directory, "--max-age", "180d"]);
  await s.start();
  const raw = await s.raw();
  await raw.declare(0, "typo");
  await raw.publish(0, [{ id: 0, message: data("x") }]);
  await raw.subscribe(0, "typo");
  assert.deepEqual((await raw.receive(3)).map(({ offset }) => offset), [0, 1, 2]);
});

sluiceTest("the command administers, appends to and deletes a stream that the server writes", async (s) => {
  const stream = await s.stream();
  const [raw, directory] = [await s.raw(), s.server.path(stream)];
  const publish = async (id) => assert.deepEqual(await raw.publish(0, [{ id, message: data("x") }]), { [id]: 1 });
  await raw.declare(0, stream);
  await publish(0);
  sluice(["append", directory, "--key", "k"], '{"k":"gone"}\n{"k":"kept"}\n');
  sluice(["alter", directory, "--max-age", "2h"]);
  assert.equal(await raw.create(stream, { "max-age": "2h" }), 5);
  sluice(["trim", directory, "--before", "1"]);
  sluice(["erase", directory, "--key", "gone"]);
  sluice(["compact", directory]);
  await publish(1);
  await raw.subscribe(0, stream);
  assert.deepEqual((await raw.receive(2)).map(({ offset }) => offset), [2, 3]);

  sluice(["delete", directory]);
  await raw.next(Key.metadataUpdate);
  assert.equal(await raw.create(stream), 1);
  assert.equal(count(directory), 0);
});

sluiceTest("a subscription waits out its archive's absence, and publishing goes on", async (s) => {
  const [made, bucket] = [s.server.path("made"), s.server.path(".bucket")];
  sluice(["create", made, "--archive", `file://${bucket}`, "--local-max-age", "1ms"]);
  sluice(["append", made], "{}\n{}\n");
  await eventually(() => {
    sluice(["archive", made]);
    return fs.readdirSync(`${made}/partition-0`).filter((name) => name.endsWith(".log")).length === 1;
  });
  fs.renameSync(bucket, `${bucket}-away`);
  const raw = await s.raw();
  await raw.declare(0, "made");
  assert.equal(await raw.subscribe(0, "made"), 1);
  await eventually(() => s.server.log.includes("waits for the archive"));
  await raw.publish(0, [{ id: 1, message: data("x") }]);
  fs.renameSync(`${bucket}-away`, bucket);
  assert.deepEqual([(await raw.chunk()).offset, (await raw.chunk()).offset], [0, 2]);
});
