target_sources(sluice_cluster PRIVATE node.h)
