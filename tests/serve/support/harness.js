// Gives each test a server and clients, and closes them after it.
"use strict";
const assert = require("node:assert/strict");
const { randomUUID } = require("node:crypto");
const nodeTest = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const rabbit = require("rabbitmq-stream-js-client");
const { Raw } = require("./raw");
const { Server, sluice } = require("./server");

const rabbitPort = Number(process.env.RABBITMQ_STREAM_PORT ?? 0);
// Turns a hang into a failure. No passing test takes this long.
const PATIENCE_MS = 120_000;

const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);
// Where the two servers differ. docs/reference/server.md lists each.
const differs = (answers) => (rabbitPort ? answers.rabbitmq : answers.sluice);

async function eventually(condition, pauseMs = 5) {
  const deadline = Date.now() + PATIENCE_MS / 2;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `waited in vain for ${condition}`);
    await sleep(pauseMs);
  }
}

class Setting {
  closers = [];

  get port() { return rabbitPort || this.server.port; }

  async start(flags, options) {
    this.server = await Server.start(flags, this.server?.directory, options);
  }

  async raw(options) {
    const raw = await Raw.open(this.port, options);
    this.closers.push(() => raw.end());
    return raw;
  }

  // Before any handshake.
  socket() {
    const raw = new Raw(this.port);
    this.closers.push(() => raw.end());
    return raw;
  }

  async client(options) {
    const client = await rabbit.connect({
      hostname: "127.0.0.1", port: this.port, username: "guest", password: "guest", vhost: "/",
      ...options,
    });
    // If the server has dropped it, its heartbeat would keep the process going for two minutes.
    this.closers.push(() => (client.locatorConnection.ready ? client.close() : client.locatorConnection.heartbeat.stop()));
    return client;
  }

  // Another process sees a record a moment after its confirm. For streams that have dropped none.
  async visibleToCommands() {
    const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
    const confirmed = sum(await this.server.metric("sluice_next_offset{"));
    const listed = () => JSON.parse(sluice(["list", this.server.directory, "--json"]));
    await eventually(() => sum(listed().map(({ records }) => records)) >= confirmed);
  }

  name() { return `s${randomUUID()}`; }

  async stream(args) {
    const [raw, name] = [await this.raw(), this.name()];
    assert.equal(await raw.create(name, args), 1);
    return name;
  }
}

function define(name, body, { skip, flags }) {
  nodeTest(name, { skip, timeout: PATIENCE_MS }, async () => {
    const setting = new Setting();
    if (!rabbitPort && flags) await setting.start(flags);
    try {
      await body(setting);
      for (const close of setting.closers) await close();
      await setting.server?.stop();
    } catch (error) {
      console.error(setting.server?.log);
      // The official client's sockets and timers would keep the process from ending.
      nodeTest.after(() => setImmediate(() => process.exit(1)));
      await setting.server?.kill();
      throw error;
    }
  });
}

// Holds for RabbitMQ too.
const test = (name, body) => define(name, body, { flags: [] });
// With `flags` null, the test starts its own server.
const sluiceTest = (name, body, flags = []) => define(name, body, { skip: rabbitPort > 0, flags });

// Sends [body, options] pairs or bodies through the official client, and waits for the confirms.
async function publishAll(publisher, items) {
  let left = items.length;
  publisher.on("publish_confirm", (error, ids) => (left -= error ? 0 : ids.length));
  for (const item of items) {
    const [body, options] = [item].flat();
    await publisher.send(Buffer.from(String(body)), options);
  }
  await eventually(() => left === 0);
}

// Subscribes through the official client. The array fills as messages come.
async function consume(client, params) {
  const messages = [];
  messages.consumer = await client.declareConsumer(
    { offset: rabbit.Offset.first(), ...params }, (message) => messages.push(message));
  messages.bodies = async (count) => {
    await eventually(() => messages.length >= count);
    return messages.map((message) => message.content.toString());
  };
  messages.numbers = async (count) => (await messages.bodies(count)).map(Number);
  return messages;
}

module.exports = {
  test, sluiceTest, differs, eventually, range, publishAll, consume, Offset: rabbit.Offset, PATIENCE_MS,
};
