add_library(sluice_test_support STATIC records.cc scratch.cc)
target_include_directories(sluice_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice_test_support PUBLIC sluice::sluice)
