if(NOT TARGET sluice_s3)
  return()
endif()

add_library(sluice_s3_test_support STATIC servers.cc)
target_include_directories(sluice_s3_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice_s3_test_support PUBLIC sluice::s3)
set_source_files_properties(servers.cc PROPERTIES
  COMPILE_DEFINITIONS SLUICE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  SKIP_PRECOMPILE_HEADERS ON)

sluice_add_tests(s3_tests
  SOURCES address_test.cc fault_test.cc minio_test.cc mock.cc multipart_test.cc reply_test.cc
          settings_test.cc
  LIBRARIES sluice_s3_test_support ${CMAKE_DL_LIBS})
target_compile_definitions(s3_tests PRIVATE SLUICE_S3_LIBRARY="$<TARGET_FILE:sluice_s3_shared>")
add_dependencies(s3_tests sluice_s3_shared)
