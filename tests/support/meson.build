# Tests are clients: they load the library that SE_RUNTIME_LIBRARY names.
test_env = {'SE_RUNTIME_LIBRARY': se_runtime_lib.full_path()}

# Tests measure nothing, and compile much faster unoptimised.
test_options = ['optimization=0']

test_support_dep = declare_dependency(
  include_directories: include_directories('..'),
  dependencies: [se_c_api_dep, gtest_dep, gmock_dep, threads_dep],
)
