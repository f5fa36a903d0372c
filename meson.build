project('se_runtime', 'c', 'cpp',
  version: '1.0.0',
  meson_version: '>=0.61',
  default_options: [
    'buildtype=release',
    'b_ndebug=if-release',
    'c_std=c99',
    'cpp_std=c++20',
    'warning_level=2',
  ],
)

cc = meson.get_compiler('c')
cxx = meson.get_compiler('cpp')

public_include = include_directories('include')
driver_install_dir = get_option('libdir') / 'se' / 'drivers'

threads_dep = dependency('threads')
dl_dep = cc.find_library('dl', required: false)

absl_parts = []
foreach part : ['btree', 'cleanup', 'flat_hash_map', 'flat_hash_set',
                'function_ref', 'inlined_vector', 'span', 'status', 'statusor',
                'str_format', 'strings', 'time']
  absl_parts += dependency('absl_' + part, include_type: 'system')
endforeach
absl_dep = declare_dependency(dependencies: absl_parts)

# All that a C client or a driver needs.
se_c_api_dep = declare_dependency(include_directories: public_include,
                                  dependencies: dl_dep)
install_headers('include/se_c_api.h')

subdir('src')
subdir('tools')
if get_option('examples')
  subdir('examples')
  if have_cuda
    gpu_check_targets = runtime_targets + cublas_examples + [
      se_info_exe, se_conformance_exe, cuda_overrun_exe, cuda_speed_exe,
      first_example, plain_c_example, histogram_example,
    ]
    alias_target('gpu_check', gpu_check_targets)
  endif
endif

gtest_dep = dependency('gtest', required: get_option('tests'))
gmock_dep = dependency('gmock_main', required: get_option('tests'))
if gtest_dep.found() and gmock_dep.found()
  subdir('tests')
endif

benchmark_dep = dependency('benchmark', required: get_option('benchmarks'))
if benchmark_dep.found()
  subdir('bench')
endif
