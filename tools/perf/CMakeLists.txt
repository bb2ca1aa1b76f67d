add_library(sluice-perf STATIC
  compare.cc
  diagnosis.cc
  drive.cc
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
  sweep.cc
  usage.cc
  verdict.cc
  workload.cc)
target_link_libraries(sluice-perf PUBLIC sluice-cli-support PRIVATE simdjson::simdjson)
# The loops over records gain nothing from -O3, and the reports take longer to compile.
target_compile_options(sluice-perf PRIVATE $<$<CONFIG:Release>:-O2>)
