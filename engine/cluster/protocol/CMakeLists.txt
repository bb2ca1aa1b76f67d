target_sources(sluice_cluster PRIVATE
  election.cc
  feed.cc
  follower.cc
  leader.cc
  messages.cc
  node.cc
  partition.cc
  partition_context.cc
  peers.cc
  repair.cc
  stream_set.cc)
