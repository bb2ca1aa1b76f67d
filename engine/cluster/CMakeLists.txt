option(SLUICE_BUILD_CLUSTER "Build the library that replicates streams" ${PROJECT_IS_TOP_LEVEL})
if(NOT SLUICE_BUILD_CLUSTER)
  return()
endif()

add_library(sluice_cluster STATIC
  admin.cc
  adoption.cc
  catalog.cc
  changes.cc
  cluster.cc
  identity.cc
  loads.cc
  muster.cc
  offset_client.cc
  offset_keeper.cc
  offset_service.cc
  offset_table.cc
  replica_plans.cc
  roll_call.cc
  runner.cc
  runner_news.cc
  stream_plans.cc
  views.cc
  work_pool.cc)
add_library(sluice::cluster ALIAS sluice_cluster)
set_target_properties(sluice_cluster PROPERTIES LINKER_LANGUAGE CXX)
target_include_directories(sluice_cluster PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice_cluster PUBLIC sluice)
add_subdirectory(net)
add_subdirectory(protocol)
