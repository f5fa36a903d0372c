#include "impl/driver/registry.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "impl/base/log.h"
#include "impl/base/process.h"
#include "impl/base/setting_values.h"
#include "impl/base/settings.h"
#include "impl/base/status.h"
#include "impl/base/text.h"
#include "impl/driver/driver.h"
#include "impl/driver/driver_files.h"

namespace se::impl {
namespace {

// The origins of all drivers but the host's, in order. The list only grows, at
// its end, so the child of a fork finds the same drivers at the same indices.
struct Origins {
  std::atomic<DriverOrigin*> first;
};

std::unique_ptr<DriverOrigin> MakeOrigin(
    const std::string& path, const absl::StatusOr<SE_InitDriverFn>& init) {
  auto origin = std::make_unique<DriverOrigin>();
  origin->path = path;
  origin->init = init.value_or(nullptr);
  origin->load_code = init.status().raw_code();
  origin->load_message = std::string(init.status().message());
  return origin;
}

// For a caller that lists a driver's faults, but must pass a shortage on.
absl::Status OnlyShortage(const absl::Status& status) {
  return absl::IsResourceExhausted(status) ? status : absl::OkStatus();
}

// Apart from the registry, so that using it neither loads another driver nor
// waits for one.
struct HostDriver {
  std::unique_ptr<DriverOrigin> origin = MakeOrigin("", SE_InitDriver);
  Driver driver{*origin};
};

Driver& Host() { return PerProcess<HostDriver>().driver; }

// Why `driver` cannot be used, with where it came from.
absl::Status Complaint(const Driver& driver) {
  return Prefix(driver.DescribeOrigin(), driver.refusal());
}

// The driver that holds `name`, or null.
Driver* FindName(const std::vector<Driver*>& drivers, absl::string_view name) {
  for (Driver* driver : drivers) {
    if (driver->name() == name) return driver;
  }
  return nullptr;
}

absl::Status NoSuchDriver(const std::vector<Driver*>& drivers,
                          absl::string_view name) {
  std::string names;
  std::string complaints;
  for (const Driver* driver : drivers) {
    if (*driver->name() == '\0') {
      // It may be the one that was meant.
      absl::StrAppend(&complaints,
                      "\n  not loaded: ", Complaint(*driver).message());
    } else if (FindName(drivers, driver->name()) == driver) {
      absl::StrAppend(&names, names.empty() ? "" : ", ", driver->name());
    }
  }
  return absl::NotFoundError(
      absl::StrCat("there is no driver ", Quote(name), "; the drivers are ",
                   names, ", and SE_DRIVER_PATH can name more", complaints));
}

class Registry {
 public:
  // Every driver, after a look for new ones.
  absl::StatusOr<std::vector<Driver*>> Drivers() {
    const std::lock_guard lock(mutex_);
    SE_RETURN_IF_ERROR(Discover());
    return Known();
  }

  absl::StatusOr<Driver*> Find(absl::string_view name) {
    const std::lock_guard lock(mutex_);
    const absl::Status looked = Discover();
    if (Driver* driver = FindName(Known(), name)) return driver;
    SE_RETURN_IF_ERROR(looked);
    return NoSuchDriver(Known(), name);
  }

  absl::Status Load(const std::string& path) {
    const std::lock_guard lock(mutex_);
    SE_RETURN_IF_ERROR(Discover());
    const absl::StatusOr<DriverFiles> files = ListDriverFiles(path);
    if (!files.ok()) return Prefix(Quote(path), files.status());
    if (!files->from_folder) return AdmitFile(files->paths[0], IfBad::kForget);
    return AdmitFiles(*files);
  }

  absl::Status Add(SE_InitDriverFn init) {
    const std::lock_guard lock(mutex_);
    SE_RETURN_IF_ERROR(Discover());
    return Admit(MakeOrigin("", init), IfBad::kForget);
  }

 private:
  // A bad driver is listed if that is the only way to learn of it.
  enum class IfBad { kList, kForget };

  // This and the next two fail only for a shortage.
  absl::Status Discover() {
    while (DriverOrigin* inherited = *next_origin_) {
      std::unique_ptr<Driver> driver = MakeDriver(*inherited);
      SE_RETURN_IF_ERROR(OnlyShortage(Complaint(*driver)));
      added_.push_back(std::move(driver));
      next_origin_ = &inherited->next;
    }

    if (std::vector<std::string> path = DriverPath(); path != searched_path_) {
      for (const std::string& entry : path) SE_RETURN_IF_ERROR(Search(entry));
      searched_path_ = std::move(path);
    }

    if (!searched_installed_) {
      const std::string folder = InstalledDriverFolder();
      if (!absl::IsNotFound(ListDriverFiles(folder).status())) {
        SE_RETURN_IF_ERROR(Search(folder));
      }
      searched_installed_ = true;
    }
    return absl::OkStatus();
  }

  absl::Status Search(const std::string& path) {
    const absl::StatusOr<DriverFiles> files = ListDriverFiles(path);
    if (files.ok()) return AdmitFiles(*files);
    if (FindPath(path) != nullptr) return OnlyShortage(files.status());
    return OnlyShortage(Admit(MakeOrigin(path, files.status()), IfBad::kList));
  }

  absl::Status AdmitFiles(const DriverFiles& files) {
    for (const std::string& path : files.paths) {
      SE_RETURN_IF_ERROR(OnlyShortage(AdmitFile(path, IfBad::kList)));
    }
    return absl::OkStatus();
  }

  absl::Status AdmitFile(const std::string& path, IfBad if_bad) {
    // A path that was missing has a file by now.
    const Driver* known = FindPath(path);
    if (known != nullptr && known->origin().load_code != SE_NOT_FOUND) {
      return Complaint(*known);
    }
    return Admit(MakeOrigin(path, LoadDriverFile(path)), if_bad);
  }

  absl::Status Admit(std::unique_ptr<DriverOrigin> origin, IfBad if_bad) {
    // However many paths lead to a file, it is loaded at one address.
    for (const Driver* known : Known()) {
      if (origin->init != nullptr && known->origin().init == origin->init) {
        return Complaint(*known);
      }
    }
    std::unique_ptr<Driver> driver = MakeDriver(*origin);
    absl::Status complaint = Complaint(*driver);
    if (complaint.ok()) {
      Log(LogLevel::kInfo, absl::StrCat("found the driver ", driver->name(),
                                        ": ", driver->DescribeOrigin()));
    } else {
      Log(LogLevel::kWarning, complaint.message());
      if (if_bad == IfBad::kForget || absl::IsResourceExhausted(complaint)) {
        return complaint;
      }
    }
    added_.push_back(std::move(driver));
    *next_origin_ = origin.get();
    next_origin_ = &origin.release()->next;
    return complaint;
  }

  std::unique_ptr<Driver> MakeDriver(DriverOrigin& origin) const {
    auto driver = std::make_unique<Driver>(origin);
    if (!driver->refusal().ok()) return driver;
    if (const Driver* holder = FindName(Known(), driver->name())) {
      driver->Refuse(absl::AlreadyExistsError(
          absl::StrCat("the name ", Quote(driver->name()),
                       " is already taken by ", holder->DescribeOrigin())));
    }
    return driver;
  }

  // The latest driver from `path`, or null.
  const Driver* FindPath(const std::string& path) const {
    const Driver* found = nullptr;
    for (const auto& driver : added_) {
      if (driver->origin().path == path) found = driver.get();
    }
    return found;
  }

  std::vector<Driver*> Known() const {
    std::vector<Driver*> drivers = {&Host()};
    for (const auto& driver : added_) drivers.push_back(driver.get());
    return drivers;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Driver>> added_;
  std::atomic<DriverOrigin*>* next_origin_ = &AcrossForks<Origins>().first;
  std::vector<std::string> searched_path_;
  bool searched_installed_ = false;
};

absl::StatusOr<std::vector<Driver*>> Drivers() {
  return PerProcess<Registry>().Drivers();
}

absl::Status NoSuchIndex(const char* what, uint32_t index, size_t count) {
  return absl::OutOfRangeError(absl::StrCat("there is no ", what, " at index ",
                                            index, "; the count is ", count));
}

}  // namespace

absl::StatusOr<Ref<Device>> OpenDevice(absl::string_view name) {
  const absl::StatusOr<DeviceName> device = ParseDeviceName(name);
  if (!device.ok()) {
    return Prefix(absl::StrCat(Quote(name), " is not the name of a device"),
                  device.status());
  }
  if (device->driver == Host().name()) return Host().Open(device->ordinal);
  SE_ASSIGN_OR_RETURN(Driver * driver,
                      PerProcess<Registry>().Find(device->driver));
  return driver->Open(device->ordinal);
}

absl::Status LoadDriver(const std::string& path) {
  return PerProcess<Registry>().Load(path);
}

absl::Status AddDriver(SE_InitDriverFn init) {
  return PerProcess<Registry>().Add(init);
}

absl::StatusOr<uint32_t> CountDrivers() {
  SE_ASSIGN_OR_RETURN(const std::vector<Driver*> drivers, Drivers());
  return drivers.size();
}

absl::StatusOr<SE_DriverInfo> DescribeDriver(uint32_t index) {
  SE_ASSIGN_OR_RETURN(const std::vector<Driver*> drivers, Drivers());
  if (index >= drivers.size()) {
    return NoSuchIndex("driver", index, drivers.size());
  }
  return drivers[index]->Describe();
}

absl::StatusOr<uint32_t> CountDevices() {
  SE_ASSIGN_OR_RETURN(const std::vector<Driver*> drivers, Drivers());
  uint32_t total = 0;
  for (Driver* driver : drivers) {
    SE_ASSIGN_OR_RETURN(const uint32_t count, driver->CountDevices());
    total += count;
  }
  return total;
}

absl::StatusOr<SE_DeviceInfo> DescribeDevice(uint32_t index) {
  SE_ASSIGN_OR_RETURN(const uint32_t total, CountDevices());
  SE_ASSIGN_OR_RETURN(const std::vector<Driver*> drivers, Drivers());
  uint32_t ordinal = index;
  for (Driver* driver : drivers) {
    SE_ASSIGN_OR_RETURN(const uint32_t count, driver->CountDevices());
    if (ordinal < count) return driver->DeviceInfo(ordinal);
    ordinal -= count;
  }
  return NoSuchIndex("device", index, total);
}

}  // namespace se::impl
