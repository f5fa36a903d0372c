tools_common_dep = declare_dependency(
  include_directories: include_directories('..'),
  dependencies: se_c_api_dep,
  link_with: static_library('tools_common', 'client.cc',
    include_directories: [include_directories('..'), kit_include],
    dependencies: se_c_api_dep,
    cpp_args: [
      '-DSE_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
      '-DSE_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
    ],
  ),
)

# Lets a tool find the library before either is installed.
tools_build_rpath = '$ORIGIN/../../src'
