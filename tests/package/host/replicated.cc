// Links all of sluice::cluster, and starts a node that is refused for the lack of etcd's URLs.
#include <sluice/cluster.h>
#include <sluice/sluice.h>

#include <cstdio>

int main() {
  const auto engine = sluice::Engine::start();
  if (!engine) return 1;
  const auto cluster = sluice::Cluster::start(
      *engine,
      {.etcd = {.cluster = "c"}, .node = "a", .directory = "node", .peer_address = "127.0.0.1:1"});
  if (cluster) return 1;
  std::puts(cluster.error().message.c_str());
}
