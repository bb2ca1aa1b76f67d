// A named publisher that stores each message once, whichever node leads:
//   node failover_publisher.js STREAM PORT...
// It sends messages with the ids 1, 2, 3 and so on to a cluster on loopback, and prints each id when
// it is confirmed. At the end of its standard input it waits for the last confirm, and exits.
"use strict";
const { setTimeout: sleep } = require("node:timers/promises");
const { connect } = require("rabbitmq-stream-js-client");

const [stream, ...ports] = process.argv.slice(2);
const MAX_UNCONFIRMED = 100;
const BATCH_MESSAGES = 10;
const BATCH_INTERVAL_MS = 10;
const RETRY_INTERVAL_MS = 50;
// A node that hangs or is cut off closes no socket. Only its silence shows.
const SILENCE_MS = 1000;

const unconfirmed = new Set();
let lastId = 0;
let hasMore = true;

/** The client's own close waits for an answer, and it retries unsent messages without a pause. */
function abandon(client) {
  for (const { publisher } of client.publishers.values()) publisher.queue.splice(0);
  for (const { heartbeat, socket } of [client.locatorConnection, ...client.pool.connectionsMap.values()].flat()) {
    heartbeat.stop();
    socket.destroy();
  }
}

/** Until all is confirmed, or the attempt is aborted. */
async function publishThrough(port, attempt, onProgress) {
  const client = await connect({ hostname: "127.0.0.1", port, username: "guest", password: "guest", vhost: "/" });
  attempt.signal.addEventListener("abort", () => abandon(client));
  try {
    attempt.signal.throwIfAborted();
    // The client asks this node who leads, and connects there.
    const publisher = await client.declarePublisher({
      stream, publisherRef: "example", connectionClosedListener: () => attempt.abort("the leader has gone"),
    });
    publisher.on("metadata_update", () => attempt.abort("the leader has changed"));
    publisher.on("publish_confirm", (code, ids) => {
      if (code) return attempt.abort(`a message got code ${code}`);
      for (const id of ids) if (unconfirmed.delete(Number(id))) console.log(`${id}`);
      onProgress();
    });
    await sendAll(publisher, attempt.signal);
  } finally {
    abandon(client);
  }
}

/** First what is unconfirmed. Some of that may be stored, which the leader knows by the name and id. */
async function sendAll(publisher, signal) {
  const send = (id) => {
    signal.throwIfAborted();
    unconfirmed.add(id);
    lastId = Math.max(lastId, id);
    return publisher.basicSend(BigInt(id), Buffer.from(JSON.stringify({ id, sent_ms: Date.now() })));
  };
  for (const id of [...unconfirmed]) await send(id);
  while (hasMore || unconfirmed.size > 0) {
    for (let left = BATCH_MESSAGES; hasMore && left > 0 && unconfirmed.size < MAX_UNCONFIRMED; --left) {
      await send(lastId + 1);
    }
    await sleep(BATCH_INTERVAL_MS, null, { signal });
  }
}

async function main() {
  process.stdin.on("end", () => (hasMore = false)).resume();
  // The client leaves these behind when a node dies in the middle of a request.
  process.on("unhandledRejection", (error) => console.error(`the client says: ${error}`));

  let lastReason;
  for (let turn = 0; hasMore || unconfirmed.size > 0; ++turn) {
    const attempt = new AbortController();
    const aborted = new Promise((resolve) => attempt.signal.addEventListener("abort", resolve));
    const watchdog = setTimeout(() => attempt.abort("no answer"), SILENCE_MS);
    const publishing = publishThrough(Number(ports[turn % ports.length]), attempt, () => watchdog.refresh());
    await Promise.race([publishing.catch((error) => attempt.abort(error?.message ?? `code ${error}`)), aborted]);
    clearTimeout(watchdog);
    if (!attempt.signal.aborted) break;
    if (attempt.signal.reason !== lastReason) console.error(`trying again: ${attempt.signal.reason}`);
    lastReason = attempt.signal.reason;
    await sleep(RETRY_INTERVAL_MS);
  }
  process.stdout.write("", () => process.exit(0));
}

main();
