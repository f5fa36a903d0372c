# A project of its own: copy this folder, and build it against an installed
# runtime with `meson setup build && meson compile -C build`.
project('se_driver_sample', 'c',
  default_options: ['c_std=c99', 'warning_level=3'],
)

se_runtime = dependency('se_runtime')

shared_module('se_driver_sample', 'sample_driver.c',
  # A driver needs the header, and must not link the runtime.
  dependencies: se_runtime.partial_dependency(compile_args: true),
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: se_runtime.get_variable(pkgconfig: 'driverdir'),
)
