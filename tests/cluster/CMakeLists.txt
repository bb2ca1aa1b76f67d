if(NOT TARGET sluice_cluster)
  return()
endif()
