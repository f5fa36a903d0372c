impl_sources += files(
  'access_history.cc',
  'happens_before.cc',
  'race_detector.cc',
  'race_report.cc',
)
