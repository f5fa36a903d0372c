runtime_test = executable('runtime_test',
  'native_queue_test.cc',
  'operation_test.cc',
  'process_test.cc',
  'stream_test.cc',
  cpp_args: get_option('b_sanitize') == 'none' ? [] : '-DSE_SANITIZED',
  dependencies: [test_support_dep, mock_driver_dep, system_faults_dep],
  override_options: test_options,
)
test('runtime', runtime_test, env: test_env, depends: se_runtime_lib,
     protocol: 'gtest', timeout: 300)
