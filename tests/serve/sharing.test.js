// One set of data for the server and the other commands; and metrics.
"use strict";
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { sluiceTest, eventually, range, publishAll, consume } = require("./support/harness");
const { Key, data, u64, str } = require("./support/raw");
const { sluice, trySluice } = require("./support/server");

const lines = (...records) => records.map((record) => `${JSON.stringify(record)}\n`).join("");
const records = (...args) => sluice(["read", "--format", "json", ...args]).trim().split("\n").map(JSON.parse);

sluiceTest("appended records reach clients, with headers as application properties", async (s) => {
  const record = { text: "APAC", int: -7, zero: 0, wide: 2 ** 40, real: 1.5, no: false, empty: "" };
  const flags = Object.keys(record).flatMap((field) => ["--header", field]);
  sluice(["append", s.server.path("events"), "--tag", "text", ...flags], lines({ text: "EMEA" }, record));

  const filter = { values: ["text:APAC"], matchUnfiltered: false };
  const received = await consume(await s.client(), { stream: "events", filter });
  assert.deepEqual(await received.bodies(1), [JSON.stringify(record)]);
  assert.deepEqual(received[0].applicationProperties,
    { text: "APAC", int: -7, zero: "0", wide: "1099511627776", real: "1.5", no: "false" });

  const raw = await s.raw();
  await raw.subscribe(0, "events");
  const typed = (await raw.receive(2))[1].message;
  for (const [name, hex] of [["int", "81fffffffffffffff9"], ["real", "823ff8000000000000"], ["no", "42"], ["empty", "a100"]]) {
    assert.ok(typed.includes(Buffer.concat([Buffer.from(name), Buffer.from(hex, "hex")])), name);
  }
  const echo = await s.stream();
  await raw.declare(0, echo);
  await raw.publish(0, [{ id: 0, message: typed }]);
  await s.visibleToCommands();
  assert.deepEqual(records(s.server.path(echo))[0].headers, record);
});

sluiceTest("published messages show their body and properties in read, and survive a copy", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  const publisher = await client.declarePublisher({ stream, publisherRef: "relay" }, (m) => m.applicationProperties.region);
  const options = (region) => ({ applicationProperties: { region }, messageProperties: { subject: "case" }, messageAnnotations: { a: "b" } });
  await publishAll(publisher, [['{"n":1}', options("APAC")], ['{"n":2}', options("EMEA")]]);

  const directory = s.server.path(stream);
  await s.visibleToCommands();
  assert.equal(sluice(["read", directory]), '{"n":1}\n{"n":2}\n');
  const { stdout, stderr } = trySluice(["read", directory, "--tag", "EMEA"]);
  assert.equal(stdout, '{"n":2}\n');
  assert.doesNotMatch(stderr, /warning/);
  const [{ tags, headers, body }, ...others] = records(directory, "--where", "p.subject = 'case' AND region = 'APAC' AND n = 1");
  assert.deepEqual([tags, headers, body, others], [["APAC"], { "properties.subject": "case", region: "APAC" }, { n: 1 }, []]);
  assert.deepEqual(JSON.parse(sluice(["info", directory, "--json"])).producers, [{ name: "relay", partition: 0, last_publishing_id: 2 }]);

  sluice(["copy", directory, s.server.path("copy")]);
  const raw = await s.raw();
  await raw.subscribe(0, stream);
  const original = await raw.receive(2);
  await raw.subscribe(1, "copy");
  assert.deepEqual(await raw.receive(2), original);
});

sluiceTest("a partitioned stream is a super stream, and both route a key alike", async (s) => {
  sluice(["create", s.server.path("orders"), "--partitions", "3"]);
  sluice(["append", s.server.path("orders"), "--key", "k"], lines({ k: "a" }));
  sluice(["create", s.server.path("regions"), "--binding-keys", "emea,apac"]);
  const client = await s.client();
  assert.deepEqual(await client.queryPartitions({ superStream: "regions" }), ["regions-emea", "regions-apac"]);
  const received = await consume(client, { stream: "orders-1" });
  const publisher = await client.declareSuperStreamPublisher({ superStream: "orders" }, () => "a");
  await publisher.send(Buffer.from("published"), {});
  assert.deepEqual(await received.bodies(2), ['{"k":"a"}', "published"]);
});

sluiceTest("a stream keeps its own writer until a client publishes", async (s) => {
  const directory = s.server.path("fed");
  sluice(["create", directory]);
  const [raw, received] = [await s.raw(), await consume(await s.client(), { stream: "fed" })];
  const writer = spawn(process.env.SLUICE, ["append", directory, "--format", "lines"], { stdio: ["pipe", "ignore", "ignore"] });
  writer.stdin.write("piped\n");
  assert.deepEqual(await received.bodies(1), ["piped"]);
  assert.equal(await raw.declare(0, "fed"), 6);
  assert.equal(await raw.code(Key.delete, str("fed")), 6);
  writer.stdin.end();
  await once(writer, "close");

  assert.equal(await raw.declare(0, "fed"), 1);
  await raw.publish(0, [{ id: 0, message: data("published") }]);
  assert.deepEqual(await received.bodies(2), ["piped", "published"]);
  sluice(["append", directory], "{}\n");
  assert.deepEqual(await received.bodies(3), ["piped", "published", "{}"]);
  assert.match(trySluice(["truncate", directory, "--from", "0"]).stderr, new RegExp(`${s.server.child.pid}`));
});

sluiceTest("a stream that another process replaces is served anew", async (s) => {
  const [raw, directory] = [await s.raw(), s.server.path("again")];
  sluice(["append", directory], lines({ is: "old" }));
  await raw.subscribe(0, "again");
  await raw.chunk();
  sluice(["delete", directory]);
  await raw.next(Key.metadataUpdate);
  sluice(["append", directory], lines({ is: "new" }));
  await raw.subscribe(0, "again");
  assert.match((await raw.chunk()).messages[0].toString(), /new/);

  sluice(["create", s.server.path("compacted"), "--compact"]);
  assert.equal(await raw.declare(0, "compacted"), 17);
});

sluiceTest("damage ends a subscription, and is never passed over", async (s) => {
  const [raw, directory] = [await s.raw(), s.server.path("damaged")];
  for (const body of ["intact", "flipped", "later"]) sluice(["append", directory, "--format", "lines"], `${body}\n`);
  const partition = fs.readdirSync(directory).map((name) => path.join(directory, name)).find((each) => fs.statSync(each).isDirectory());
  const segment = path.join(partition, fs.readdirSync(partition).find((name) => name.endsWith(".log")));
  const content = fs.readFileSync(segment);
  content[content.indexOf("flipped")] ^= 1;
  fs.writeFileSync(segment, content);

  await raw.subscribe(0, "damaged");
  await raw.next(Key.metadataUpdate);
  assert.equal((await raw.chunk()).count, 1);
  assert.equal(await raw.has(Key.deliver), false);
  await eventually(() => s.server.log.includes("is damaged"));
  await raw.subscribe(0, "damaged", undefined, 9, { "sql-filter": "@offset >= 0" });
  await raw.next(Key.metadataUpdate);
  assert.equal((await raw.chunk()).count, 1);
});

sluiceTest("a client's stored offset is a named consumer's, and both show in the metrics", async (s) => {
  const [raw, stream] = [await s.raw(), 'say "hi"'];
  await raw.create(stream);
  await raw.declare(0, stream);
  await raw.publish(0, range(0, 5).map((id) => ({ id, message: data(`${id}`) })));
  await raw.subscribe(0, stream, undefined, 0);
  raw.send(Key.storeOffset, str("audit"), str(stream), u64(1));
  const query = async () => (await raw.call(Key.queryOffset, str("audit"), str(stream))).u64();
  assert.equal(await query(), 1);

  const label = 'stream="say \\"hi\\""';
  assert.deepEqual(await s.server.metric(`sluice_records_in_total{${label}}`), [5]);
  assert.deepEqual(await s.server.metric(`sluice_confirm_seconds_bucket{${label},le="+Inf"}`), [1]);
  assert.deepEqual(await s.server.metric(`sluice_consumer_lag_records{${label},consumer="audit"}`), [3]);
  assert.deepEqual(await s.server.metric("sluice_subscription_lag_records{"), [5]);
  assert.deepEqual(await s.server.metric("sluice_connections "), [1]);
  assert.deepEqual(await s.server.get("/health"), { status: 200, text: "ok\n" });
  assert.equal((await s.server.get("/other")).status, 404);

  await s.visibleToCommands();
  assert.equal(sluice(["read", s.server.path(stream), "--consumer", "audit"]), "2\n3\n4\n");
  assert.equal(await query(), 4);
});

sluiceTest("the metrics count the values of each field of the tags, under labels that are safe", async (s) => {
  sluice(["create", s.server.path("events"), "--partitions", "2"]);
  sluice(["append", s.server.path("events"), "--tag", "region"], lines(...range(0, 9).map((n) => ({ region: n % 3 }))));
  const raw = await s.raw();
  await raw.create("odd");
  await raw.declare(0, "odd");
  const filters = ["eu", "us", 'a"\n:1', 'a"\\x0a:1', `${"n".repeat(256)}:1`];
  await raw.publish(0, filters.map((filter, id) => ({ id, filter, message: data("x") })));

  const page = (await s.server.get("/metrics")).text.split("\n");
  assert.deepEqual(page.filter((line) => line.startsWith("sluice_tag_values{")).sort(), [
    'sluice_tag_values{stream="events",field="region"} 3',
    'sluice_tag_values{stream="odd",field=""} 2',
    'sluice_tag_values{stream="odd",field="a\\"\\\\x0a"} 1',
  ]);
});

sluiceTest("a restart gives no name to another directory, and a clash is withheld until it ends", async (s) => {
  const before = await s.raw();
  assert.equal(await before.createSuper("orders", ["eu", "us"], ["eu", "us"]), 1);
  sluice(["create", s.server.path("v-1")]);
  assert.equal(await before.declare(0, "v-1"), 1);
  sluice(["create", s.server.path("v"), "--partitions", "2"]);
  assert.equal(await before.declare(1, "v-0"), 6);
  assert.equal(await before.declare(1, "v-1"), 1);
  sluice(["create", s.server.path("us")]);
  await s.server.stop();
  fs.cpSync(s.server.path("orders"), s.server.path("backup"), { recursive: true });
  await s.start();

  const raw = await s.raw();
  for (const name of ["eu", "us", "v-0", "v-1"]) assert.equal(await raw.declare(0, name), 6, name);
  assert.equal(await raw.create("eu"), 6);
  assert.match(s.server.log, /'orders' is not served: the directory 'backup' claims the name 'eu' too/);
  for (const name of ["backup", "v"]) fs.rmSync(s.server.path(name), { recursive: true });
  assert.equal(await raw.declare(0, "v-1"), 1);
  assert.equal(await raw.declare(1, "us"), 1);
  await raw.publish(1, [{ id: 0, message: data("kept") }]);
  await s.visibleToCommands();
  assert.equal(sluice(["read", s.server.path("orders")]), "kept\n");
});

sluiceTest("a large frame does not take a stream past its size limit", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream({ "max-length-bytes": "100000" })];
  await raw.declare(0, stream);
  await raw.publish(0, range(0, 500).map((id) => ({ id, message: data("x".repeat(1000)) })));
  await s.server.stop();
  const kept = Number(sluice(["read", s.server.path(stream), "--count"]));
  assert.ok(kept > 25 && kept < 150, `${kept} are kept`);
});

sluiceTest("an application property cannot pass for the message's own property", async (s) => {
  const [client, stream] = [await s.client(), await s.stream()];
  await publishAll(await client.declarePublisher({ stream }), [
    ["both", { applicationProperties: { "properties.subject": "application's" }, messageProperties: { subject: "own" } }],
    ["one", { applicationProperties: { "properties.subject": "own" } }],
  ]);
  await s.visibleToCommands();
  assert.deepEqual(records(s.server.path(stream))[0].headers,
    { "properties.subject": "own", "application_properties.properties.subject": "application's" });
  const where = (expression) => sluice(["read", s.server.path(stream), "--where", expression]);
  assert.equal(where("p.subject = 'own'"), "both\n");
  assert.equal(where("[application_properties.properties.subject] = 'own'"), "one\n");
});

const isActive = (directory, name) =>
  JSON.parse(sluice(["info", directory, "--json"])).consumers.some((each) => each.name === name && each.active);

sluiceTest("a client's consumer shows as active, and cannot be reset or deleted under it", async (s) => {
  const [raw, tracker, stream] = [await s.raw(), await s.raw(), await s.stream()];
  const directory = s.server.path(stream);
  await raw.subscribe(0, stream, undefined, 1, { name: "named" });
  await raw.subscribe(1, stream, undefined, 1, { name: "never stores" });
  await raw.subscribe(2, stream);
  for (const name of ["named", "unnamed"]) {
    tracker.storeOffset(stream, name, 7);
    assert.equal(await tracker.storedOffset(stream, name), 7);
    assert.ok(isActive(directory, name), name);
    for (const change of [["--reset", "first"], ["--delete"]]) {
      assert.match(trySluice(["consumer", directory, name, ...change]).stderr, /is running/);
    }
    assert.equal(await tracker.storedOffset(stream, name), 7);
  }
  raw.end();
  await eventually(() => !isActive(directory, "named") && !isActive(directory, "unnamed") && !isActive(directory, "never stores"));
  for (const name of ["named", "unnamed"]) sluice(["consumer", directory, name, "--delete"]);
  assert.deepEqual(JSON.parse(sluice(["info", directory, "--json"])).consumers, []);
});

sluiceTest("while read has a consumer's name, a client's offset is stored", async (s) => {
  const [raw, stream] = [await s.raw(), await s.stream()];
  const reader = spawn(process.env.SLUICE, ["read", s.server.path(stream), "--consumer", "c", "--follow"], { stdio: "ignore" });
  try {
    await eventually(() => isActive(s.server.path(stream), "c"));
    raw.storeOffset(stream, "c", 7);
    assert.equal(await raw.storedOffset(stream, "c"), 7);
    assert.equal(await raw.subscribe(0, stream, undefined, 1, { name: "c" }), 1);
  } finally {
    reader.kill();
  }
  await once(reader, "close");
  assert.ok(isActive(s.server.path(stream), "c"));
});
