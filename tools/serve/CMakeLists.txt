pkg_check_modules(wire_codecs REQUIRED IMPORTED_TARGET libdeflate liblz4 libzstd snappy)

# The parsers and encoders. They use the engine's public types but none of its code, so that the
# fuzzers build alone.
add_library(sluice-wire STATIC
  wire/amqp.cc
  wire/frame.cc
  wire/message.cc
  wire/request.cc
  wire/sub_batch.cc)
target_include_directories(sluice-wire PUBLIC .. ${PROJECT_SOURCE_DIR}/engine/include)
target_link_libraries(sluice-wire PRIVATE PkgConfig::wire_codecs ZLIB::ZLIB)

find_package(OpenSSL 3 REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

add_library(sluice-server STATIC
  catalog.cc
  connection.cc
  http_exchange.cc
  log.cc
  metrics_page.cc
  naming.cc
  network.cc
  offset_store.cc
  openssl.cc
  outlet.cc
  publisher.cc
  read_scheduler.cc
  server.cc
  session.cc
  session_consuming.cc
  session_handshake.cc
  session_publishing.cc
  session_streams.cc
  subscription.cc
  tls.cc
  users.cc)
# OpenSSL's headers only: see openssl.h.
target_include_directories(sluice-server SYSTEM PRIVATE ${ASIO_INCLUDE_DIR} ${OPENSSL_INCLUDE_DIR})
target_link_libraries(sluice-server PRIVATE
  sluice-cli-support sluice-wire PkgConfig::prometheus ${CMAKE_DL_LIBS})
# The work for each message is in sluice-wire and the engine, and -O3 here doubles the build time.
target_compile_options(sluice-server PRIVATE $<$<CONFIG:Release>:-O1>)
# Asio has fences, of which GCC warns under ThreadSanitizer.
target_compile_options(sluice-server PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
