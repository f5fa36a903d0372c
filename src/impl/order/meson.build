impl_sources += files('access_set.cc', 'track_order.cc', 'vector_clock.cc')
