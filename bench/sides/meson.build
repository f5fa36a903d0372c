# One program for each side of scripts/bench, since peers bring libraries that
# cannot share a process. Only that script builds them.
side_dep = declare_dependency(
  link_with: static_library('bench_side', 'main.cc', 'side.cc',
                            dependencies: threads_dep, build_by_default: false),
  dependencies: threads_dep,
)

side_needs = {
  'ours': bench_api_dep,
  'one_by_one': bench_api_dep,
  'direct': declare_dependency(),
  'ring': declare_dependency(),
  'openmp': dependency('openmp', required: false),
  'tbb': dependency('tbb', required: false),
}
if have_opencl
  side_needs += {'pocl': declare_dependency(
    dependencies: [opencl_headers_dep, opencl_loader_dep])}
endif

# These two come from the conda environment that TensorFlow is in.
if have_tensorflow
  peer_lib = tensorflow_prefix / 'lib'
  peer_environment_dep = declare_dependency(
    compile_args: ['-isystem', tensorflow_prefix / 'include'],
    link_args: ['-L' + peer_lib, '-Wl,-rpath,' + peer_lib],
  )
  if import('fs').exists(peer_lib / 'libumf.so')
    side_needs += {'umf': declare_dependency(
      link_args: '-lumf', dependencies: peer_environment_dep)}
  endif
  # XLA's headers include a few of LLVM's, which TensorFlow leaves out.
  llvm_config = find_program('llvm-config', required: false)
  if import('fs').exists(peer_lib / 'libtensorflow_cc.so') and llvm_config.found()
    llvm_include = run_command(llvm_config, '--includedir', check: true)
    side_needs += {'xla': declare_dependency(
      compile_args: ['-DNDEBUG', '-isystem', tensorflow_folder / 'include',
                     '-isystem', llvm_include.stdout().strip()],
      link_args: ['-ltensorflow_cc', '-ltensorflow_framework', '-labsl_status',
                  '-labsl_statusor', '-labsl_cord'],
      dependencies: peer_environment_dep,
    )}
  endif
endif

foreach name, need : side_needs
  if need.found()
    executable('side_' + name, name + '.cc',
               dependencies: [side_dep, need], build_by_default: false)
  endif
endforeach
