subdir('info')
subdir('conformance')
