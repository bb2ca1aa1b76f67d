find_package(OpenSSL 3 REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
pkg_check_modules(cluster_curl REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.88)

target_sources(sluice_cluster PRIVATE
  channel.cc
  etcd.cc
  etcd_json.cc
  etcd_watch.cc
  frames.cc
  gateway.cc
  hello.cc
  http.cc
  link.cc
  links.cc
  text.cc
  tls.cc)
target_include_directories(sluice_cluster SYSTEM PRIVATE ${ASIO_INCLUDE_DIR} ${OPENSSL_INCLUDE_DIR})
set(needs PkgConfig::cluster_curl PkgConfig::xxhash simdjson::simdjson ${OPENSSL_LIBRARIES})
target_link_libraries(sluice_cluster PRIVATE "$<BUILD_INTERFACE:${needs}>")
# Asio has fences, of which GCC warns under ThreadSanitizer.
target_compile_options(sluice_cluster PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
# The linker would mix this Asio with another version in the host.
set_source_files_properties(links.cc TARGET_DIRECTORY sluice_cluster
  PROPERTIES COMPILE_DEFINITIONS asio=sluice_asio)
