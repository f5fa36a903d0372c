host_driver_lib = []
