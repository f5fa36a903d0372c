process_plugin = shared_module('process_plugin', 'plugin.c',
  include_directories: public_include,
  override_options: test_options,
)

test('process',
  executable('process_test',
    'exit.c', 'fork.c', 'main.c', 'rlimits.c', 'signals.c', 'unload.c',
    'workload.c',
    dependencies: plain_test_dep,
    override_options: test_options,
  ),
  env: mock_env + {'SE_TEST_PLUGIN': process_plugin.full_path()},
  depends: [mock_targets, process_plugin], timeout: 600,
)
