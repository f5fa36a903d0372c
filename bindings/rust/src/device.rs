//! What drivers and devices there are.

use crate::call::read_string;
use crate::error::OK;
use crate::{Capabilities, DeviceFlags, Error, Result, Runtime, sys};

/// A driver that was found, usable or not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DriverInfo {
    /// Empty if the file could not be loaded.
    pub name: String,
    /// Empty if it came from no file.
    pub path: String,
    /// The vendor's own.
    pub version: String,
    /// The major and minor version that it was compiled for.
    pub abi_version: (u32, u32),
    /// How many devices it has, or why it is unavailable.
    pub device_count: Result<u32>,
}

/// A device. A limit of zero means that there is none.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Such as `cuda:1`; what [`ExecutorOptions::device`](crate::ExecutorOptions::device) takes.
    pub name: String,
    /// Such as `cuda`.
    pub driver: String,
    /// Its number among the driver's devices.
    pub ordinal: u32,
    /// The product's name.
    pub description: String,
    /// What [`Executor::load_module`](crate::Executor::load_module) takes.
    pub module_formats: Vec<String>,
    /// What it does itself.
    pub capabilities: Capabilities,
    /// What its memory is like.
    pub flags: DeviceFlags,
    /// The NUMA node that is nearest, if that is known.
    pub numa_node: Option<u32>,
    /// In bytes.
    pub memory_size: u64,
    /// In bytes.
    pub max_allocation_size: u64,
    /// Of every buffer.
    pub alignment: u64,
    /// In bytes per workgroup.
    pub max_local_memory: u64,
    /// Cores or multiprocessors.
    pub compute_units: u32,
    /// The limit on the product of a group's three sizes.
    pub max_group_items: u32,
    /// For each dimension.
    pub max_group_size: [u32; 3],
    /// For each dimension.
    pub max_groups: [u32; 3],
}

impl DeviceInfo {
    /// # Safety
    ///
    /// `describe` has the runtime fill the struct in.
    pub(crate) unsafe fn read(
        describe: impl FnOnce(&mut sys::SE_DeviceInfo) -> Result<()>,
    ) -> Result<Self> {
        let mut raw = sized!(SE_DeviceInfo {});
        describe(&mut raw)?;
        let texts = [raw.name, raw.driver, raw.description, raw.module_formats];
        // SAFETY: the runtime's strings last as long as the process.
        let [name, driver, description, formats] = texts.map(|text| unsafe { read_string(text) });
        Ok(Self {
            name,
            driver,
            ordinal: raw.ordinal,
            description,
            module_formats: formats.split_terminator(',').map(|name| name.trim().into()).collect(),
            capabilities: Capabilities(raw.capabilities),
            flags: DeviceFlags(raw.flags),
            numa_node: raw.numa_node.checked_sub(1),
            memory_size: raw.memory_size,
            max_allocation_size: raw.max_allocation_size,
            alignment: raw.alignment,
            max_local_memory: raw.max_local_memory,
            compute_units: raw.compute_units,
            max_group_items: raw.max_group_items,
            max_group_size: raw.max_group_size,
            max_groups: raw.max_groups,
        })
    }
}

impl Runtime {
    /// Every driver that was found. This starts them.
    pub fn drivers(self) -> Result<Vec<DriverInfo>> {
        let mut count = 0;
        // SAFETY: the output is a local.
        unsafe { call!(self, Runtime_CountDrivers(&mut count)) }?;
        (0..count).map(|index| self.describe_driver(index)).collect()
    }

    /// The devices of all usable drivers, the host's first. This starts every driver.
    pub fn devices(self) -> Result<Vec<DeviceInfo>> {
        let mut count = 0;
        // SAFETY: the outputs are locals.
        unsafe {
            call!(self, Runtime_CountDevices(&mut count))?;
            (0..count)
                .map(|i| DeviceInfo::read(|raw| call!(self, Runtime_DescribeDevice(i, raw))))
                .collect()
        }
    }

    fn describe_driver(self, index: u32) -> Result<DriverInfo> {
        let mut raw = sized!(SE_DriverInfo {});
        // SAFETY: the output is a local, and its strings last as long as the process.
        let [name, path, version, reason] = unsafe {
            call!(self, Runtime_DescribeDriver(index, &mut raw))?;
            [raw.name, raw.path, raw.version, raw.reason].map(|text| read_string(text))
        };
        let device_count = match raw.code {
            OK => Ok(raw.device_count),
            code => Err(Error::from_parts(code, reason, 0, 0)),
        };
        let abi_version = (raw.abi_major, raw.abi_minor);
        Ok(DriverInfo { name, path, version, abi_version, device_count })
    }
}
