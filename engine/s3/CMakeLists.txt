option(SLUICE_BUILD_S3 "Build the object store for s3:// URLs" ${PROJECT_IS_TOP_LEVEL})
if(NOT SLUICE_BUILD_S3)
  return()
endif()

# An earlier libcurl does not sign with the hash of the body that it is given.
pkg_check_modules(s3_needs REQUIRED IMPORTED_TARGET libcurl>=7.88 libcrypto>=3 pugixml inih)

add_library(sluice_s3 STATIC
  client.cc
  connection.cc
  diagnosis.cc
  endpoint.cc
  listing.cc
  location.cc
  open.cc
  profile_file.cc
  settings.cc
  store.cc
  text.cc
  upload.cc)
add_library(sluice::s3 ALIAS sluice_s3)
target_include_directories(sluice_s3 PUBLIC ${public_headers} PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_features(sluice_s3 PUBLIC cxx_std_23)
target_link_libraries(sluice_s3 PRIVATE $<BUILD_INTERFACE:PkgConfig::s3_needs>)

add_library(sluice_s3_shared SHARED $<TARGET_OBJECTS:sluice_s3>)
target_include_directories(sluice_s3_shared INTERFACE ${public_headers})
target_compile_features(sluice_s3_shared INTERFACE cxx_std_23)
target_link_libraries(sluice_s3_shared PRIVATE PkgConfig::s3_needs)
configure_file(exports.map.in exports.map @ONLY)
set(s3_exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
# nodelete: a store, or a thread of libcurl's that looks up a name, may outlast a dlclose.
target_link_options(sluice_s3_shared PRIVATE
  LINKER:--version-script=${s3_exports} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(sluice_s3_shared PROPERTIES
  OUTPUT_NAME sluice-s3
  VERSION ${PROJECT_VERSION}
  SOVERSION 0
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${s3_exports})
if(NOT PROJECT_IS_TOP_LEVEL AND NOT SLUICE_INSTALL)
  set_target_properties(sluice_s3_shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
