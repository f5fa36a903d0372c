c_api_sources = files('runtime_api.cc')
