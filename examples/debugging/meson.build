mistakes_example = executable('mistakes', 'mistakes.cc',
  dependencies: se_cpp_dep,
  kwargs: example_kwargs,
)
