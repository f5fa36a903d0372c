// Loading shared objects with care: kernel modules here, drivers in the loader.
#ifndef SE_DRIVERS_HOST_SHARED_OBJECT_H_
#define SE_DRIVERS_HOST_SHARED_OBJECT_H_

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace se::host {

// A file that is cut short, or is of another kind, gives an error where dlopen
// alone would crash or hang. No library path is searched for the file itself.
class SharedObject {
 public:
  static absl::StatusOr<SharedObject> Open(const std::string& path);
  static absl::StatusOr<SharedObject> FromBytes(absl::string_view bytes);

  // These see the object's own exports, not those of the libraries that it
  // needs. They give null or an empty span if there is no such symbol.
  void* FindFunction(const char* name) const;
  absl::Span<const std::byte> FindData(const char* name) const;

  // Gives the object up without unloading it.
  void KeepLoaded();

 private:
  struct Closer {
    void operator()(void* handle) const;
  };

  explicit SharedObject(void* handle) : handle_(handle) {}
  // Loads `folder`/`name`, which `descriptor` has open.
  static absl::StatusOr<SharedObject> Load(int descriptor,
                                           const std::string& folder,
                                           const std::string& name);

  std::unique_ptr<void, Closer> handle_;
};

}  // namespace se::host

#endif  // SE_DRIVERS_HOST_SHARED_OBJECT_H_
