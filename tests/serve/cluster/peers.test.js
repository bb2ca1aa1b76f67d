// Who may speak on the port for peers.
"use strict";
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const tls = require("node:tls");
const { clusterTest, numbered } = require("../support/cluster_harness");
const { eventually, range } = require("../support/harness");
const { Raw, Key } = require("../support/raw");
const { scratch } = require("../support/server");

const stream = "orders";

// Without an authority, it is one.
function makeCertificate(name, authority) {
  const [certificate, key] = ["certificate", "key"].map((file) => path.join(scratch(), file));
  const issuer = authority ? ["-CA", authority.certificate, "-CAkey", authority.key, "-addext", "basicConstraints=CA:FALSE"] : [];
  execFileSync("openssl", [
    "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-subj", `/CN=${name}`,
    "-addext", `subjectAltName=DNS:${name}`, ...issuer, "-out", certificate, "-keyout", key,
  ], { stdio: "ignore" });
  return { certificate, key };
}

// Sends bytes to a node's port for peers, and waits until the node has closed the connection.
function sendToPeerPort(node, bytes) {
  const { socket, closed } = new Raw(node.peerPort);
  socket.removeAllListeners("data").resume().write(bytes);
  return closed;
}

clusterTest("nodes replicate over mutual TLS, and shut out a certificate from another authority", async (c) => {
  const [alpha, bravo, charlie] = c.nodes;
  const [authority, stranger] = [makeCertificate("authority"), makeCertificate("stranger")];
  const flagsOf = ({ name }, issuer = authority) => {
    const { certificate, key } = makeCertificate(name, issuer);
    return ["--peer-cert", certificate, "--peer-key", key, "--peer-ca", authority.certificate];
  };
  await c.start(flagsOf);
  await c.create(stream);
  await c.publish(stream, range(0, 100));
  await c.assertHeldBy(c.nodes, stream, range(0, 100));

  const anonymous = tls.connect({ host: "127.0.0.1", port: bravo.peerPort, servername: "bravo", ca: fs.readFileSync(authority.certificate) });
  const error = await new Promise((resolve) => anonymous.resume().on("error", resolve).on("close", resolve));
  assert.match(`${error.code}`, /CERTIFICATE_REQUIRED/);
  await sendToPeerPort(bravo, "plain text, and enough of it\n");

  // Alpha dials it, and it dials charlie, so both ends of a handshake have to refuse.
  await bravo.stop();
  const logged = [alpha, charlie].map((node) => node.log.length);
  await bravo.start(flagsOf(bravo, stranger));
  await eventually(() => [alpha, charlie].every((node, at) => /certificate/.test(node.log.slice(logged[at]))));
  await c.publish(stream, range(100, 200));
  for (const node of bravo.others) assert.equal(await node.metric('node_up{node="bravo"}'), 0);
  assert.equal((await c.partition(stream)).copies.find(({ node }) => node === "bravo").end_offset, 100);

  await bravo.stop();
  await bravo.start(flagsOf(bravo));
  await c.assertHeldBy(c.nodes, stream, range(0, 200));
}, { start: false });

clusterTest("garbage on the port for peers closes that connection, and nothing else", async (c) => {
  const [leader] = await c.create(stream);
  const publisher = await c.rawPublisher(leader, stream);
  const noise = Buffer.concat(range(0, 4096).map((seed) => createHash("sha256").update(`${seed}`).digest()));
  const garbage = [noise, Buffer.alloc(64, 0xff), Buffer.alloc(64), "GET /metrics HTTP/1.1\r\n\r\n"];
  for (const [id, bytes] of garbage.entries()) {
    await Promise.all(c.nodes.map((node) => sendToPeerPort(node, bytes)));
    assert.deepEqual(await publisher.publish(0, numbered([id])), { [id]: 1 });
  }
  await c.assertHeldBy(c.nodes, stream, range(0, garbage.length));
  assert.equal(await publisher.has(Key.metadataUpdate), false);
  for (const node of c.nodes) {
    assert.match(node.log, /refused a peer's connection/);
    assert.doesNotMatch(node.log, /closed the connection to node/);
  }
});
