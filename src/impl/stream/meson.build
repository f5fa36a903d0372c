impl_sources += files(
  'foreign.cc',
  'stream.cc',
  'stream_commands.cc',
  'stream_context.cc',
  'timer.cc',
)
