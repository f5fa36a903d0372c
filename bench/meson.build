bench_harness_dep = declare_dependency(
  link_with: static_library('bench_harness', 'harness.cc',
    cpp_args: '-DSE_BUILT_LIBRARY="@0@"'.format(se_runtime_lib.full_path()),
    dependencies: [se_c_api_dep, benchmark_dep],
  ),
  dependencies: [se_c_api_dep, benchmark_dep, threads_dep],
)

benchmark('stream',
  executable('stream_bench', 'stream_bench.cc',
             dependencies: bench_harness_dep),
  depends: se_runtime_lib, timeout: 300)

benchmark('observer',
  executable('observer_bench', 'observer_bench.cc',
             dependencies: bench_harness_dep),
  depends: se_runtime_lib, timeout: 300)

benchmark('allocation',
  executable('allocation_bench', 'allocation_bench.cc',
             dependencies: bench_harness_dep),
  depends: se_runtime_lib, timeout: 300)

executable('replay_trace', 'replay_trace.cc', 'trace_file.cc',
           dependencies: [bench_harness_dep, absl_dep])

if have_opencl
  benchmark('opencl',
    executable('opencl_bench', 'opencl_bench.cc',
      dependencies: [bench_harness_dep, opencl_headers_dep, opencl_loader_dep]),
    depends: [se_runtime_lib, opencl_driver_module], timeout: 300)
endif
