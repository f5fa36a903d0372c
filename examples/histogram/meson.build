histogram_cuda_dep = []
if have_cuda
  histogram_fatbin = custom_target('histogram_fatbin',
    input: 'kernels.cu',
    output: 'kernels.fatbin',
    depend_files: 'shape.h',
    command: [nvcc, '--fatbin', '-std=c++17', '-arch=all-major', '--no-compress',
              '@INPUT@', '-o', '@OUTPUT@'],
  )
  histogram_cuda_dep = declare_dependency(
    compile_args: '-DHISTOGRAM_HAS_CUDA',
    sources: custom_target('histogram_fatbin_c',
      input: histogram_fatbin,
      output: 'kernels_fatbin.c',
      command: [find_program(cuda_root / 'bin/bin2c'), '--const', '--stdint',
                '--length', '--name', 'histogram_fatbin', '@INPUT@'],
      capture: true,
    ),
  )
endif

# All but main.cc, which the MPI example replaces.
histogram_dep = declare_dependency(
  sources: files('command_line.cc', 'input.cc', 'pipeline.cc', 'report.cc',
                 'kernels.cc', 'host_kernels.cc', 'opencl_kernels.cc'),
  include_directories: include_directories('.'),
  dependencies: [se_cpp_dep, histogram_cuda_dep],
)
histogram_kwargs = example_kwargs + {
  'c_args': ['-include', 'stdint.h'],  # which bin2c leaves out
}

histogram_example = executable('histogram', 'main.cc',
  dependencies: histogram_dep,
  kwargs: histogram_kwargs,
)
