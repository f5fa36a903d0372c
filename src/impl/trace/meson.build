impl_sources += files(
  'backlog.cc',
  'trace.cc',
  'trace_file.cc',
  'trace_writer.cc',
  'tracer.cc',
)
