add_library(sluice_index STATIC
  arrangement.cc
  census.cc
  checked_blocks.cc
  index_file.cc
  offset_map.cc
  page.cc
  postings.cc
  pruner.cc
  query.cc
  segment_index.cc
  stored_page.cc)
target_link_libraries(sluice_index PUBLIC sluice_filter sluice_io)
