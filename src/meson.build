subdir('impl')
subdir('drivers/host')
subdir('c_api')

exports_map = meson.current_source_dir() / 'exports.map'
se_runtime_lib = shared_library('se_runtime',
  impl_sources, c_api_sources,
  include_directories: [public_include, include_directories('.')],
  cpp_args: '-DSE_RUNTIME_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [absl_dep, threads_dep, dl_dep],
  link_with: host_driver_lib,
  # Its threads outlive any dlclose, so the library must stay mapped.
  link_args: ['-Wl,--version-script=' + exports_map, '-Wl,-z,nodelete'],
  link_depends: 'exports.map',
  gnu_symbol_visibility: 'inlineshidden',
  version: meson.project_version(),
  soversion: '1',
  install: true,
)

import('pkgconfig').generate(se_runtime_lib,
  name: 'se_runtime',
  description: 'A device runtime behind a stable C function table',
  variables: 'driverdir=${libdir}/se/drivers',
)

subdir('drivers/cuda')
subdir('drivers/opencl')
subdir('se/drivers')
subdir('wrappers')
