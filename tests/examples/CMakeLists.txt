if(NOT TARGET sluice-cli)
  return()
endif()

set(checks outbox_relay projection epoll_reader event_store raft_log from_c cluster readme)
# A sanitizer has to be in a process from its start, and is not in Python's.
if(NOT SLUICE_SANITIZE)
  list(APPEND checks from_python)
endif()
sluice_add_script_tests(Examples check CHECKS ${checks}
  ARGUMENTS $<TARGET_FILE_DIR:sluice-cli> $<TARGET_FILE_DIR:from_c> $<TARGET_FILE_DIR:sluice_shared>)
add_dependencies(Examples_programs outbox_relay projection epoll_reader event_store raft_log from_c)
