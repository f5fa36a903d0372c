# Compiled into each client, which loads the runtime instead of linking it.
se_cpp_lib = static_library('se_cpp',
  'call.cc', 'execution.cc', 'executor.cc', 'memory.cc', 'options.cc',
  'runtime.cc', 'status.cc', 'stream.cc',
  dependencies: [se_c_api_dep, absl_dep],
  install: true,
)
se_cpp_dep = declare_dependency(link_with: se_cpp_lib,
                                dependencies: [se_c_api_dep, absl_dep])

install_subdir(meson.project_source_root() / 'include' / 'se_cpp',
               install_dir: get_option('includedir'))

import('pkgconfig').generate(se_cpp_lib,
  name: 'se_cpp',
  description: 'C++20 wrappers for SE Runtime',
)
