executable('growth', 'cases.cc', 'scene.cc', 'side.cc',
  dependencies: [side_dep, bench_api_dep, opencl_headers_dep, opencl_loader_dep],
  build_by_default: false,
)
