impl_sources += files(
  'client.cc',
  'handle.cc',
  'handle_table.cc',
  'process.cc',
  'sized_struct.cc',
  'spin.cc',
  'status.cc',
  'text.cc',
  'thread.cc',
)
