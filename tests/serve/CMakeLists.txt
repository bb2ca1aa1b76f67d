if(NOT TARGET sluice-cli)
  return()
endif()

set(files Connections Consuming Groups Load Publishing Security Sharing Streams)
sluice_add_script_tests(Serve run CHECKS ${files} ARGUMENTS $<TARGET_FILE:sluice-cli>)
# A sanitizer's memory would be taken for the server's.
set_tests_properties(Serve.Load PROPERTIES ENVIRONMENT SLUICE_SANITIZE=${SLUICE_SANITIZE})
