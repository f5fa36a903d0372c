impl_sources += files(
  'callback.cc',
  'reporter.cc',
  'teardown.cc',
  'timeline.cc',
  'wait.cc',
  'waiters.cc',
)
