# The driver needs only the headers: it opens the ICD loader when it starts.
opencl_version_arg = '-DCL_TARGET_OPENCL_VERSION=120'
have_opencl = cxx.has_header('CL/cl.h', args: opencl_version_arg,
                             required: get_option('opencl'))
opencl_headers_dep = declare_dependency(compile_args: opencl_version_arg)

opencl_driver_sources = files(
  'api.cc', 'buffer.cc', 'device.cc', 'driver.cc', 'kernel.cc', 'queue.cc',
)
