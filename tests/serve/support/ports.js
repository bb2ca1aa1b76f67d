// Loopback ports for servers that must know theirs in advance, or keep it across a restart.
"use strict";
const assert = require("node:assert/strict");
const net = require("node:net");

// Below those that the kernel hands out, so that no connection takes one while its server is down.
const FIRST_PORT = 16_000;
const BLOCK_PORTS = 64;
const BLOCKS = 128;

// Null if the port is taken.
const tryListen = (port) => new Promise((resolve) => {
  const server = net.createServer().on("error", () => resolve(null));
  server.listen(port, "127.0.0.1", () => resolve(server.unref()));
});

async function isFree(port) {
  const server = await tryListen(port);
  return server !== null && new Promise((resolve) => server.close(() => resolve(true)));
}

// A process owns a block for as long as it listens on the block's first port.
async function* freePorts() {
  for (let block = 0; block < BLOCKS; ++block) {
    const first = FIRST_PORT + block * BLOCK_PORTS;
    if (!(await tryListen(first))) continue;
    for (let port = first + 1; port < first + BLOCK_PORTS; ++port) {
      if (await isFree(port)) yield port;
    }
  }
  assert.fail("no port is free");
}

const ports = freePorts();
const reservePort = async () => (await ports.next()).value;

module.exports = { reservePort };
