#include "api.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <string_view>

#include "kit/library.h"

namespace se::opencl {
namespace {

constexpr const char* kLoader = "libOpenCL.so.1";

Api Load() {
  const kit::Library loader = kit::OpenLibrary(kLoader);
  if (loader.handle == nullptr) {
    throw Error{loader.is_shortage ? SE_RESOURCE_EXHAUSTED : SE_UNAVAILABLE,
                "the OpenCL ICD loader cannot be loaded: " + loader.failure};
  }
  const auto find = [library = loader.handle](const char* name) {
    if (void* function = dlsym(library, name)) return function;
    throw Error{SE_UNAVAILABLE, std::string(kLoader) + " lacks " + name +
                                    "; OpenCL 1.2 or later is needed"};
  };
#define SE_FIND(name) reinterpret_cast<decltype(Api::name)>(find("cl" #name)),
  return {SE_OPENCL_FUNCTIONS(SE_FIND)};
#undef SE_FIND
}

struct KnownError {
  cl_int native_code;
  const char* name;
  SE_Code code;
};

#define SE_KNOWN(name, code) \
  { name, #name, code }
constexpr KnownError kKnownErrors[] = {
    SE_KNOWN(CL_DEVICE_NOT_AVAILABLE, SE_UNAVAILABLE),
    SE_KNOWN(CL_COMPILER_NOT_AVAILABLE, SE_UNIMPLEMENTED),
    SE_KNOWN(CL_MEM_OBJECT_ALLOCATION_FAILURE, SE_RESOURCE_EXHAUSTED),
    SE_KNOWN(CL_OUT_OF_RESOURCES, SE_RESOURCE_EXHAUSTED),
    SE_KNOWN(CL_OUT_OF_HOST_MEMORY, SE_RESOURCE_EXHAUSTED),
    SE_KNOWN(CL_INVALID_BUFFER_SIZE, SE_RESOURCE_EXHAUSTED),
    SE_KNOWN(CL_MAP_FAILURE, SE_RESOURCE_EXHAUSTED),
    SE_KNOWN(CL_PROFILING_INFO_NOT_AVAILABLE, SE_FAILED_PRECONDITION),
    SE_KNOWN(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, SE_ABORTED),
    SE_KNOWN(CL_MEM_COPY_OVERLAP, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_MISALIGNED_SUB_BUFFER_OFFSET, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_VALUE, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_CONTEXT, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_COMMAND_QUEUE, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_MEM_OBJECT, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_EVENT, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_ARG_VALUE, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_ARG_SIZE, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_KERNEL_ARGS, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_WORK_GROUP_SIZE, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_WORK_ITEM_SIZE, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_GLOBAL_WORK_SIZE, SE_INVALID_ARGUMENT),
    SE_KNOWN(CL_INVALID_OPERATION, SE_FAILED_PRECONDITION),
};
#undef SE_KNOWN

// A message that does not fit ends in an ellipsis.
void SetMessage(const char* message, SE_Error* error) {
  constexpr std::string_view kEllipsis = "...";
  const uint64_t room = error->message_capacity - 1;
  std::snprintf(error->message, error->message_capacity, "%s", message);
  if (std::strlen(message) > room) {
    kEllipsis.copy(error->message + room - kEllipsis.size(), kEllipsis.size());
  }
}

}  // namespace

const Api& Cl() {
  static const Api api = Load();
  return api;
}

Error NativeError(cl_int native_code, const std::string& what) {
  const std::string number = std::to_string(native_code);
  for (const KnownError& known : kKnownErrors) {
    if (known.native_code == native_code) {
      const kit::Limit limit = native_code == CL_OUT_OF_HOST_MEMORY
                                   ? kit::MemoryLimitBehindRefusal()
                                   : kit::Limit();
      return {known.code,
              what + " gave " + known.name + " (" + number + ")" +
                  limit.separator() + limit.text(),
              native_code};
    }
  }
  return {SE_INTERNAL, what + " gave OpenCL error " + number, native_code};
}

SE_Code ReportException(SE_Error* error) {
  try {
    throw;
  } catch (const Error& caught) {
    SetMessage(caught.message.c_str(), error);
    error->native_code = caught.native_code;
    return caught.code;
  } catch (const std::bad_alloc&) {
    kit::ReportNoMemory(error->message, error->message_capacity);
    return SE_RESOURCE_EXHAUSTED;
  } catch (const std::exception& caught) {
    SetMessage(caught.what(), error);
    return SE_UNKNOWN;
  } catch (...) {
    // A forced unwind has no exception object, and swallowing it aborts.
    if (!std::current_exception()) throw;
    SetMessage("exception of an unknown type", error);
    return SE_UNKNOWN;
  }
}

}  // namespace se::opencl
