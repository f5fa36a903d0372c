histogram_example = executable('histogram',
  'input.cc', 'main.cc', 'pipeline.cc', 'report.cc',
  'kernels.cc', 'host_kernels.cc', 'opencl_kernels.cc',
  dependencies: se_cpp_dep,
  kwargs: example_kwargs,
)
