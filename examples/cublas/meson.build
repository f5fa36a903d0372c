cublas_examples = []
if not have_cuda
  subdir_done()
endif

cublas_deps = []
foreach name, header : {'cublas': 'cublas_v2.h', 'cudart': 'cuda_runtime_api.h'}
  library = cxx.find_library(name, dirs: cuda_root / 'lib64', required: false)
  if not library.found() or not cxx.has_header(header,
                                               dependencies: cuda_headers_dep)
    subdir_done()
  endif
  cublas_deps += library
endforeach

cublas_examples += executable('cublas_axpy', 'axpy.cc',
  dependencies: [se_cpp_dep, cuda_headers_dep, cublas_deps],
  kwargs: example_kwargs,
)
