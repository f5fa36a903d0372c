bench_pytest = find_program('pytest-3', 'pytest', required: false)
if bench_pytest.found()
  test('bench_report', bench_pytest,
    args: ['-q', '-rs', '-p', 'no:cacheprovider', files('report_test.py')],
    env: {
      'PYTHONDONTWRITEBYTECODE': '1',
      'PYTHONPATH': meson.project_source_root() / 'bench',
    },
  )
else
  test('bench_report', find_program('sh'),
       args: ['-c', 'echo "pytest is not installed"; exit 77'])
endif
