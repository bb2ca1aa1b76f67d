add_library(sluice_test_support STATIC edited_log.cc editor.cc records.cc scratch.cc)
target_include_directories(sluice_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice_test_support PUBLIC sluice::sluice)

add_library(counted_new OBJECT counted_new.cc)
target_include_directories(counted_new PUBLIC ${PROJECT_SOURCE_DIR})
# Linked statically, Clang's ThreadSanitizer has an operator new that cannot be replaced.
if(SLUICE_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir
                  OUTPUT_VARIABLE clang_resources OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_options(counted_new INTERFACE -shared-libsan LINKER:-rpath,${clang_resources}/lib/linux)
endif()
