impl_sources += files(
  'execution.cc',
  'profiler.cc',
  'stream_pool.cc',
  'tracker.cc',
)
