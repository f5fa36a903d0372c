# Each version's programs see only the header in their own folder, and run on
# today's library. A client takes its version's drivers in alphabetical order.
frozen_sources = {
  '1.0': {
    'client': files('1.0/client.c', '1.0/client_memory.c', '1.0/client_work.c'),
    'drivers': {
      'blocking': files('1.0/blocking_driver.c'),
      'native': files('1.0/native_driver.c', '1.0/native_queues.c'),
    },
  },
  '1.1': {
    'client': files('1.1/client.c'),
    'drivers': {'graphs': files('1.1/graphs_driver.c')},
  },
}

# frozen_programs[VERSION] has 'client', and each driver under its name above.
frozen_programs = {}
foreach version, programs : frozen_sources
  drivers = {}
  driver_list = []
  foreach tier, sources : programs['drivers']
    drivers += {tier: shared_module('frozen_@0@_@1@'.format(tier, version),
      sources,
      dependencies: threads_dep,
      gnu_symbol_visibility: 'hidden',
      override_options: test_options,
    )}
    driver_list += drivers[tier]
    test('frozen_@0@_conformance_@1@'.format(version, tier), se_conformance_exe,
      args: ['--driver', drivers[tier], '--device', 'frozen_' + tier],
      env: test_env, depends: se_runtime_lib, suite: 'variants', timeout: 600,
    )
  endforeach

  client = executable('frozen_client_' + version, programs['client'],
    dependencies: [dl_dep, threads_dep],
    override_options: test_options,
  )
  test('frozen_@0@_client'.format(version), client,
    args: driver_list,
    env: test_env, depends: se_runtime_lib, timeout: 300,
  )
  frozen_programs += {version: drivers + {'client': client}}
endforeach

test('frozen_seals', find_program('python3'), args: files('seals.py'))

frozen_pytest = find_program('pytest-3', 'pytest', required: false)
if frozen_pytest.found()
  test('frozen_seals_tool', frozen_pytest,
    args: ['-q', '-rs', '-p', 'no:cacheprovider', files('seals_test.py')],
    env: {'PYTHONDONTWRITEBYTECODE': '1'}, suite: 'packaging',
  )
else
  test('frozen_seals_tool', find_program('sh'),
       args: ['-c', 'echo "pytest is not installed"; exit 77'])
endif
