# What a self-contained build installs may need nothing but glibc.
want_tensorflow = get_option('tensorflow').disable_auto_if(self_contained)
tensorflow_python = find_program(get_option('tensorflow_python'),
                                 required: want_tensorflow)
have_tensorflow = false
if tensorflow_python.found()
  located = run_command(tensorflow_python, files('locate.py'), check: false)
  have_tensorflow = want_tensorflow.require(
    located.returncode() == 0,
    error_message: located.stderr().strip() + '; set -Dtensorflow_python',
  ).allowed()
endif
if not have_tensorflow
  subdir_done()
endif

tensorflow_folder = located.stdout().split('\n')[0]
tensorflow_prefix = located.stdout().split('\n')[1]
