"""What belongs to the whole runtime: its version, settings, drivers and devices."""

from __future__ import annotations

import os

from ._arguments import c_string, unsigned
from ._declarations import ffi
from ._native import api, check, describe, output, string
from ._spellings import write_setting
from ._values import DeviceInfo, DriverInfo, from_struct


def version() -> str:
    """The release of the library that is loaded, such as "1.2.0"."""
    return string(api.Runtime_Version())


def abi_version() -> tuple[int, int]:
    """The major and minor ABI version of the library that is loaded."""
    return api.major, api.minor


def library_path() -> str:
    """The library that is loaded: the package's own, or the one that SE_RUNTIME_LIBRARY names."""
    return str(api.path)


def set_setting(name: str, value: str | os.PathLike[str] | int | None) -> None:
    """Overrides a setting of the environment, such as "SE_LOG". None takes the override away.

    True and False stand for "on" and "off".
    """
    check(api.Runtime_Set(c_string(name, "name"), c_string(write_setting(value), "value")))


def load_driver(path: str | os.PathLike[str]) -> None:
    """Adds the driver in a file, or each libse_driver_*.so in a folder."""
    check(api.Runtime_LoadDriver(c_string(os.fsdecode(path), "path")))


def add_driver(init: int) -> None:
    """Adds a driver that is loaded already, by the address of its SE_InitDriver."""
    check(api.Runtime_AddDriver(ffi.cast("SE_InitDriverFn", unsigned(init, "init"))))


def drivers() -> list[DriverInfo]:
    """Every driver that was found, usable or not. This starts them all."""
    return [
        from_struct(DriverInfo, describe("SE_DriverInfo", api.Runtime_DescribeDriver, index))
        for index in range(output("uint32_t", api.Runtime_CountDrivers))
    ]


def devices() -> list[DeviceInfo]:
    """The devices of all usable drivers, the host's first. This starts every driver."""
    return [
        from_struct(DeviceInfo, describe("SE_DeviceInfo", api.Runtime_DescribeDevice, index))
        for index in range(output("uint32_t", api.Runtime_CountDevices))
    ]
