if(NOT TARGET sluice_cluster)
  return()
endif()

add_library(sluice_cluster_test_support STATIC etcd_server.cc)
target_link_libraries(sluice_cluster_test_support PUBLIC sluice::cluster sluice_test_support)

sluice_add_tests(cluster_net_tests
  SOURCES etcd_test.cc frames_test.cc links_test.cc
  LIBRARIES sluice_cluster_test_support)

sluice_add_tests(cluster_tests
  SOURCES admin_test.cc cluster_test.cc nodes.cc
  LIBRARIES sluice_cluster_test_support)
