// Runs a real etcd of one member.
"use strict";
const { reservePort } = require("./ports");
const { launch, scratch } = require("./server");

class Etcd {
  directory = scratch();

  static async start() {
    const etcd = new Etcd();
    etcd.url = `http://127.0.0.1:${await reservePort()}`;
    etcd.peerUrl = `http://127.0.0.1:${await reservePort()}`;
    await etcd.start();
    return etcd;
  }

  // Also after a kill, with the data that it had.
  async start() {
    Object.assign(this, launch("etcd", [
      "--name", "only", "--data-dir", this.directory, "--initial-cluster", `only=${this.peerUrl}`,
      "--listen-client-urls", this.url, "--advertise-client-urls", this.url,
      "--listen-peer-urls", this.peerUrl, "--initial-advertise-peer-urls", this.peerUrl,
      // A lone member waits for nobody, so this only shortens its start.
      "--heartbeat-interval", "50", "--election-timeout", "250",
    ], { stdio: ["ignore", "ignore", "pipe"] }));
    let log = "";
    await new Promise((resolve, reject) => {
      this.child.stderr.on("data", (text) => /serving (insecure )?client/.test(log += text) && resolve());
      this.exited.then(() => reject(new Error(log)), reject);
    });
  }

  async kill() {
    this.child.kill("SIGKILL");
    await this.exited;
  }
}

module.exports = { Etcd };
