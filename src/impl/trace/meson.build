impl_sources += files(
  'trace.cc',
  'trace_file.cc',
  'trace_writer.cc',
)
