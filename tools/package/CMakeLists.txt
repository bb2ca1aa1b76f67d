# What `cmake --install` and `cpack` make.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# What a program that links libsluice.a needs after it. The shared library needs nothing.
pkg_check_modules(sluice_needs REQUIRED QUIET liburing libxxhash libhwy simdjson liblz4 libzstd)
set(static_link_flags ${sluice_needs_LDFLAGS} -lstdc++ -lm -pthread)
set_property(TARGET sluice APPEND PROPERTY INTERFACE_LINK_LIBRARIES
  "$<INSTALL_INTERFACE:${static_link_flags}>")

set_target_properties(sluice PROPERTIES EXPORT_NAME static)
set_target_properties(sluice_shared PROPERTIES EXPORT_NAME sluice)
set_target_properties(sluice_c PROPERTIES EXPORT_NAME c)
install(TARGETS sluice sluice_shared sluice_c EXPORT sluice
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET sluice_s3_shared)
  set_target_properties(sluice_s3_shared PROPERTIES EXPORT_NAME s3)
  install(TARGETS sluice_s3_shared EXPORT sluice INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endif()
if(TARGET sluice_cluster)
  pkg_check_modules(cluster_needs REQUIRED QUIET libcurl libssl libcrypto libxxhash simdjson)
  set(cluster_link_flags ${cluster_needs_LDFLAGS} -pthread)
  # Once installed it stands on the shared library, as sluice::sluice is then that one.
  get_target_property(links sluice_cluster INTERFACE_LINK_LIBRARIES)
  set_target_properties(sluice_cluster PROPERTIES
    EXPORT_NAME cluster
    OUTPUT_NAME sluice-cluster
    INTERFACE_LINK_LIBRARIES
      "$<BUILD_INTERFACE:${links}>;$<INSTALL_INTERFACE:sluice_shared;${cluster_link_flags}>")
  install(TARGETS sluice_cluster EXPORT sluice INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  list(JOIN cluster_link_flags " " cluster_link_line)
  configure_file(sluice-cluster.pc.in sluice-cluster.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sluice-cluster.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/engine/include/sluice TYPE INCLUDE)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/sluice)
install(EXPORT sluice FILE sluice-config.cmake NAMESPACE sluice:: DESTINATION ${package_directory})
write_basic_package_version_file(sluice-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sluice-config-version.cmake
  DESTINATION ${package_directory})

# Relative to sluice.pc, so that it holds under any --prefix.
file(RELATIVE_PATH from_libraries_to_headers
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_link_flags " " static_link_line)
configure_file(sluice.pc.in sluice.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sluice.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET sluice-cli)
  file(RELATIVE_PATH from_programs_to_libraries
    ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(sluice-cli sluice-server PROPERTIES
    INSTALL_RPATH $ORIGIN/${from_programs_to_libraries})
  install(TARGETS sluice-cli sluice-server)
  install(FILES completion.bash RENAME sluice
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  # systemd looks in lib, whatever the architecture.
  install(FILES systemd/sluice.service DESTINATION lib/systemd/system)
  install(FILES systemd/sysusers.conf RENAME sluice.conf DESTINATION lib/sysusers.d)
  install(FILES systemd/tmpfiles.conf RENAME sluice.conf DESTINATION lib/tmpfiles.d)
endif()
if(TARGET sluice-man)
  install(FILES ${PROJECT_BINARY_DIR}/sluice.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_PACKAGE_CONTACT "The Sluice project")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION database)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "An append-only, partitioned log with filtered replay: the sluice command and\n"
    "server, the shared and static libraries, and their C++ and C headers.")
  list(JOIN CPACK_DEBIAN_PACKAGE_DESCRIPTION "" CPACK_DEBIAN_PACKAGE_DESCRIPTION)
  # Depends comes from what the binaries link. The rest is for linking the static libraries,
  # and for running a cluster.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "liburing-dev, libxxhash-dev, libhwy-dev, libsimdjson-dev, liblz4-dev, libzstd-dev"
    "libcurl4-openssl-dev, libssl-dev, etcd-server")
  list(JOIN CPACK_DEBIAN_PACKAGE_SUGGESTS ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)
  if(TARGET sluice-cli)
    set(scripts postinst prerm postrm)
    list(TRANSFORM scripts PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/
         OUTPUT_VARIABLE CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA)
    set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  endif()
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
