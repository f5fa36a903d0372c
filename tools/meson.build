subdir('common')
subdir('info')
subdir('conformance')
