pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)

add_library(sluice_filter STATIC bloom.cc bloom_scalar.cc bloom_simd.cc tag_query.cc)
target_include_directories(sluice_filter PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice_filter PRIVATE PkgConfig::xxhash PkgConfig::highway)

find_package(simdjson REQUIRED)

add_library(sluice_expression STATIC
  expression/body_fields.cc
  expression/evaluator.cc
  expression/lexer.cc
  expression/like.cc
  expression/names.cc
  expression/parser.cc
  expression/pushdown.cc
  expression/surrogates.cc
  expression/tagging.cc
  expression/type_hints.cc
  expression/value.cc)
target_include_directories(sluice_expression PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice_expression PRIVATE simdjson::simdjson)
