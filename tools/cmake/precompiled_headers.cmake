# With SLUICE_PRECOMPILE_HEADERS, the standard and GoogleTest headers are parsed once for the whole
# build. In a build without optimization, they are most of what a small file costs.
#
# The presets for editing and for the sanitizers use it. `release` and `lint` do not, so a missing
# #include is still found.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  message(FATAL_ERROR "SLUICE_PRECOMPILE_HEADERS needs Clang and CMAKE_BUILD_TYPE=Debug")
endif()

# Clang takes a precompiled header only where these flags are the same.
add_compile_options(-fPIC -pthread)

function(sluice_add_precompiled_header name)
  set(source ${PROJECT_BINARY_DIR}/${name}.cc)
  file(CONFIGURE OUTPUT ${source} CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  list(TRANSFORM ARGN REPLACE ".+" "<\\0>" OUTPUT_VARIABLE headers)
  target_precompile_headers(${name} PRIVATE ${headers})
endfunction()

set(standard_headers
  algorithm array atomic bit charconv chrono condition_variable cstring deque expected filesystem
  fstream functional future list map memory mutex numeric optional random ranges set span sstream
  string thread unordered_map unordered_set variant vector)
sluice_add_precompiled_header(standard_headers ${standard_headers})
if(SLUICE_BUILD_TESTS)
  find_package(GTest REQUIRED)
  sluice_add_precompiled_header(test_headers ${standard_headers} gmock/gmock.h gtest/gtest.h)
  target_link_libraries(test_headers PRIVATE GTest::gmock)  # For its macros.
endif()

# For each C++ target in `directory` and below it.
function(sluice_use_precompiled_headers directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets standard_headers test_headers)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if("GTest::gmock" IN_LIST libraries)
      target_precompile_headers(${target} REUSE_FROM test_headers)
    elseif(sources MATCHES "\\.cc(;|$)")
      target_precompile_headers(${target} REUSE_FROM standard_headers)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    sluice_use_precompiled_headers(${child})
  endforeach()
endfunction()

cmake_language(DEFER CALL sluice_use_precompiled_headers ${PROJECT_SOURCE_DIR})
