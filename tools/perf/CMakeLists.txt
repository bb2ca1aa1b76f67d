add_library(sluice-perf STATIC
  hardware.cc
  histogram.cc
  html_report.cc
  load.cc
  load_threads.cc
  perf.cc
  plot.cc
  reads.cc
  report.cc
  settings.cc
  workload.cc)
target_link_libraries(sluice-perf PUBLIC sluice-cli-support)
# The loops over records gain nothing from -O3, and the reports take longer to compile.
target_compile_options(sluice-perf PRIVATE $<$<CONFIG:Release>:-O2>)
