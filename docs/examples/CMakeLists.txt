# tests/examples runs these.
foreach(source outbox_relay.cc projection.cc epoll_reader.cc event_store.cc raft_log.cc from_c.c)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE $<IF:$<STREQUAL:${name},from_c>,sluice::c,sluice_shared>)
  target_compile_options(${name} PRIVATE -O0)  # Halves the time that they take to compile.
endforeach()
