histogram_example = executable('histogram',
  'input.cc', 'kernels.cc', 'main.cc', 'pipeline.cc', 'report.cc',
  dependencies: se_cpp_dep,
  kwargs: example_kwargs,
)
