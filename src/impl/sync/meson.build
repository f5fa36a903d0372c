impl_sources += files(
  'callback.cc',
  'reaper.cc',
  'reporter.cc',
  'timeline.cc',
  'wait.cc',
  'waiters.cc',
)
