// A client that works frame by frame, for what the official one cannot send or does not show.
"use strict";
const assert = require("node:assert/strict");
const net = require("node:net");

const Key = {
  declarePublisher: 1, publish: 2, confirm: 3, publishError: 4, querySequence: 5,
  deletePublisher: 6, subscribe: 7, deliver: 8, credit: 9, storeOffset: 10, queryOffset: 11,
  unsubscribe: 12, create: 13, delete: 14, metadata: 15, metadataUpdate: 16, peerProperties: 17,
  saslHandshake: 18, authenticate: 19, tune: 20, open: 21, close: 22, heartbeat: 23, route: 24,
  partitions: 25, consumerUpdate: 26, versions: 27, stats: 28, createSuper: 29, deleteSuper: 30,
  resolveOffset: 31,
};
const REPLY = 0x8000;

const sized = (bytes, write) => (value) => {
  const buffer = Buffer.alloc(bytes);
  buffer[write](bytes === 8 ? BigInt.asUintN(64, BigInt(value)) : value);
  return buffer;
};
const u8 = sized(1, "writeUInt8");
const u16 = sized(2, "writeUInt16BE");
const u32 = sized(4, "writeUInt32BE");
const u64 = sized(8, "writeBigUInt64BE");
const join = (...parts) => Buffer.concat(parts.flat(Infinity).map((part) => Buffer.from(part)));
const str = (text) => join(u16(Buffer.byteLength(text)), text);
const bytes = (data) => join(u32(Buffer.byteLength(data)), data);
const list = (items, encode) => join(u32(items.length), items.map((item) => encode(item)));
const map = (object) => list(Object.entries(object), (entry) => entry.map(str));
const frame = (key, fields = [], version = 1) => bytes(join(u16(key), u16(version), fields));

const From = {
  asSubscribed: u16(0),
  first: u16(1),
  last: u16(2),
  next: u16(3),
  offset: (offset) => join(u16(4), u64(offset)),
  time: (ms) => join(u16(5), u64(ms)),
};

// An AMQP 1.0 message that is one data section.
const data = (body) => join(Buffer.from("005375b0", "hex"), bytes(body));
const subBatch = (codec, count, packed) =>
  join(u8(0x80 | (codec << 4)), u16(count), u32(0), bytes(packed));

class Fields {
  constructor(buffer) { this.rest = buffer; }
  take(count) {
    assert.ok(count <= this.rest.length, "the frame is too short");
    const taken = this.rest.subarray(0, count);
    this.rest = this.rest.subarray(count);
    return taken;
  }
  u8() { return this.take(1)[0]; }
  u16() { return this.take(2).readUInt16BE(); }
  u32() { return this.take(4).readUInt32BE(); }
  u64() { return Number(this.take(8).readBigInt64BE()); }
  str() { return this.take(this.u16()).toString(); }
  list(takeItem) { return Array.from({ length: this.u32() }, takeItem); }
  map(takeValue = () => this.str()) {
    return Object.fromEntries(this.list(() => [this.str(), takeValue()]));
  }
}

function parseChunk(fields) {
  const subscription = fields.u8();
  const header = fields.take(48);
  return {
    subscription,
    count: header.readUInt32BE(4),
    timestamp: Number(header.readBigInt64BE(8)),
    offset: Number(header.readBigInt64BE(24)),
    crc: header.readUInt32BE(32),
    data: fields.rest,
    get messages() {
      const entries = new Fields(this.data);
      return Array.from({ length: header.readUInt16BE(2) }, () => entries.take(entries.u32()));
    },
  };
}

class Raw {
  correlation = 0;
  inbox = [];
  waiters = [];
  // By key: takes those frames instead of the inbox.
  handlers = {};

  constructor(port) {
    this.socket = net.connect({ port, host: "127.0.0.1", noDelay: true });
    this.socket.on("error", () => {});
    this.closed = new Promise((resolve) => this.socket.on("close", resolve));
    this.closed.then(() => this.match(true));
    const parts = [];
    let [pending, missingBytes] = [Buffer.alloc(0), 0];
    this.socket.on("data", (received) => {
      parts.push(received);
      missingBytes -= received.length;
      if (missingBytes > 0) return;
      pending = Buffer.concat([pending, ...parts.splice(0)]);
      while (pending.length >= 4 && pending.length >= 4 + pending.readUInt32BE()) {
        const fields = new Fields(pending.subarray(4, 4 + pending.readUInt32BE()));
        pending = pending.subarray(4 + fields.rest.length);
        fields.key = fields.u16();
        fields.version = fields.u16();
        if (this.handlers[fields.key]) this.handlers[fields.key](fields);
        else this.inbox.push(fields);
      }
      missingBytes = pending.length >= 4 ? 4 + pending.readUInt32BE() - pending.length : 0;
      this.match(false);
    });
  }

  static async open(port, { heartbeat = 0, frameBytes = 1 << 20, user, password } = {}) {
    const raw = new Raw(port);
    assert.equal(await raw.login(user, password), 1);
    await raw.next(Key.tune);
    raw.send(Key.tune, u32(frameBytes), u32(heartbeat));
    assert.equal(await raw.code(Key.open, str("/")), 1);
    return raw;
  }

  async login(user = "guest", password = "guest", mechanism = "PLAIN") {
    await this.call(Key.peerProperties, map({}));
    await this.call(Key.saslHandshake);
    return this.code(Key.authenticate, str(mechanism), bytes(`\0${user}\0${password}`));
  }

  match(ended) {
    this.waiters = this.waiters.filter(({ key, resolve, reject }) => {
      const at = this.inbox.findIndex((fields) => fields.key === key);
      if (at >= 0) resolve(this.inbox.splice(at, 1)[0]);
      else if (ended) reject(new Error(`closed while waiting for command ${key}`));
      return at < 0 && !ended;
    });
  }

  next(key) {
    return new Promise((resolve, reject) => {
      this.waiters.push({ key, resolve, reject });
      this.match(this.socket.destroyed);
    });
  }

  // Whether such a frame has come by the end of a round trip.
  async has(key) {
    await this.call(Key.metadata, list([], str));
    return this.inbox.some((fields) => fields.key === key);
  }

  send(key, ...fields) { this.socket.write(frame(key, fields)); }

  async call(key, ...fields) {
    const correlation = ++this.correlation;
    this.send(key, u32(correlation), fields);
    const reply = await this.next(key | REPLY);
    assert.equal(reply.u32(), correlation);
    if (key !== Key.metadata) reply.code = reply.u16();
    return reply;
  }

  async code(key, ...fields) { return (await this.call(key, ...fields)).code; }

  create(stream, args = {}) { return this.code(Key.create, str(stream), map(args)); }
  createSuper(name, partitions, keys) {
    return this.code(Key.createSuper, str(name), list(partitions, str), list(keys, str), map({}));
  }
  declare(id, stream, name = "") {
    return this.code(Key.declarePublisher, u8(id), str(name), str(stream));
  }
  subscribe(id, stream, from = From.first, credit = 1000, properties = {}) {
    return this.code(Key.subscribe, u8(id), str(stream), from, u16(credit), map(properties));
  }
  async sequence(stream, name) { return (await this.call(Key.querySequence, str(name), str(stream))).u64(); }
  storeOffset(stream, name, offset) { this.send(Key.storeOffset, str(name), str(stream), u64(offset)); }
  async storedOffset(stream, name) { return (await this.call(Key.queryOffset, str(name), str(stream))).u64(); }
  async stats(stream) {
    const reply = await this.call(Key.stats, str(stream));
    return reply.map(() => reply.u64());
  }

  // For each stream, its code and the ports of its leader and its other replicas.
  async metadata(streams) {
    const reply = await this.call(Key.metadata, list(streams, str));
    const ports = new Map(reply.list(() => [reply.u16(), reply.str(), reply.u32()]).map(([node, , port]) => [node, port]));
    const takePort = () => ports.get(reply.u16());
    return reply.list(() => ({ stream: reply.str(), code: reply.u16(), leader: takePort(), replicas: reply.list(takePort) }));
  }

  // Each is { id, message } or { id, batch }. With `filter` on the first, it is version 2.
  sendPublish(publisher, entries) {
    const version = "filter" in entries[0] ? 2 : 1;
    const encode = ({ id, filter, message, batch }) =>
      [u64(id), version === 2 ? str(filter) : [], batch ?? bytes(message)];
    this.socket.write(frame(Key.publish, [u8(publisher), list(entries, encode)], version));
  }

  // The code of each publishing id, where 1 is a confirm.
  async answers(count) {
    const codes = {};
    await new Promise((resolve, reject) => {
      const handler = (takeCode) => (fields) => {
        fields.u8();
        count -= fields.list(() => (codes[fields.u64()] = takeCode(fields))).length;
        if (count <= 0) resolve();
      };
      this.handlers[Key.confirm] = handler(() => 1);
      this.handlers[Key.publishError] = handler((fields) => fields.u16());
      this.closed.then(() => reject(new Error("closed while waiting for confirms")));
    });
    return codes;
  }

  publish(publisher, entries) {
    this.sendPublish(publisher, entries);
    return this.answers(entries.length);
  }

  // The next ConsumerUpdate, to be answered.
  async consumerUpdate() {
    const fields = await this.next(Key.consumerUpdate);
    const correlation = fields.u32();
    const answer = (from = From.asSubscribed) => this.send(Key.consumerUpdate | REPLY, u32(correlation), u16(1), from);
    return { subscription: fields.u8(), active: fields.u8(), answer };
  }

  async chunk() { return parseChunk(await this.next(Key.deliver)); }

  // At least `count`, as { offset, message }.
  async receive(count) {
    const received = [];
    while (received.length < count) {
      const { offset, messages } = await this.chunk();
      messages.forEach((message, at) => received.push({ offset: offset + at, message }));
    }
    return received;
  }

  end() { this.socket.destroy(); }
}

module.exports = {
  Raw, Key, REPLY, From, parseChunk, data, subBatch,
  u8, u16, u32, u64, str, bytes, list, map, frame, join,
};
