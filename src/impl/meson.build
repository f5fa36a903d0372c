# In layer order: a folder includes only those above it.
impl_sources = []
subdir('base')
subdir('driver')
subdir('sync')
subdir('memory')
subdir('kernel')
subdir('op')
subdir('queue')
subdir('stream')
subdir('execution')
subdir('checks')
subdir('trace')
subdir('executor')
