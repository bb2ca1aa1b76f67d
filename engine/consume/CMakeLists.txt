target_sources(sluice PRIVATE
  ../api/consumer.cc
  ../api/copier.cc
  ../api/positions.cc
  copy.cc
  member.cc
  places.cc
  position_file.cc
  quarantine.cc
  seat.cc)
