target_sources(sluice PRIVATE
  ../api/consumer.cc
  ../api/copier.cc
  ../api/positions.cc
  copy.cc
  drafter.cc
  feed.cc
  live_keys.cc
  member.cc
  position_file.cc
  quarantine.cc
  read_tally.cc
  seat.cc
  source_stream.cc
  until_gate.cc)
