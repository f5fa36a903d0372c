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

histogram_example = executable('histogram',
  'input.cc', 'main.cc', 'pipeline.cc', 'report.cc',
  'kernels.cc', 'host_kernels.cc', 'opencl_kernels.cc',
  dependencies: [se_cpp_dep, histogram_cuda_dep],
  c_args: ['-include', 'stdint.h'],  # which bin2c leaves out
  kwargs: example_kwargs,
)
