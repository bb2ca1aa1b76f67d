find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

pybind11_add_module(_native NO_EXTRAS
  appending.cc
  arrow_capsule.cc
  boundary.cc
  module.cc
  reading.cc
  records.cc
  streams.cc)
target_link_libraries(_native PRIVATE sluice-fields sluice::s3)
# Another module of the process may hold another release of the engine.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)

if(SKBUILD)
  install(TARGETS _native DESTINATION sluice)
  return()
endif()

# So that PYTHONPATH=BUILD/python finds the package.
set(package ${PROJECT_BINARY_DIR}/python/sluice)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS sluice/*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
