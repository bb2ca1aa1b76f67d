add_library(sluice_index STATIC
  index_file.cc
  page.cc
  query.cc
  segment_index.cc)
target_link_libraries(sluice_index PUBLIC sluice_filter sluice_io)
