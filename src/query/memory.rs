//! How much memory queries may hold, and what they do when it runs out.
//!
//! Sorts, aggregates and merge joins spill to the system's temporary folder. What cannot spill fails with a message.

use std::sync::Arc;

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;
use serde::Deserialize;

use crate::config;
use crate::error::{Error, Result};
use crate::lake::Lake;

/// Below this, not even the batches of rows that are in flight fit.
const SMALLEST: usize = 16 << 20;

/// The `[limits]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    memory: Option<String>,
    spill: Option<String>,
}

pub(super) struct Limits {
    memory: usize,
    spill: Option<usize>,
}

/// A size such as `512MB` or `1.5 GiB`, in bytes. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<usize> {
    let (number, unit) = text.trim().split_at(text.trim().find(char::is_alphabetic).unwrap_or(0));
    let power = match unit.to_ascii_lowercase().as_str() {
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    let bytes =
        number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| (number * 2f64.powi(power)) as usize);
    bytes.filter(|&bytes| bytes >= SMALLEST).ok_or_else(|| {
        Error::Input(format!("`{text}` is not a size of at least {}MB; write it like 512MB or 4GB", SMALLEST >> 20))
    })
}

/// Half of what the machine or its container has. The rest is for readers, writers and what DataFusion does not count.
fn half_of_the_machine() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let sizes = [system.total_memory(), system.cgroup_limits().map_or(0, |limits| limits.total_memory)];
    sizes.into_iter().filter(|&size| size > 0).min().map_or(4 << 30, |size| SMALLEST.max(size as usize / 2))
}

impl Limits {
    pub fn of(lake: &Lake) -> Result<Self> {
        let settings: Settings = lake.config().section("limits")?;
        let size = |text: Option<String>| {
            text.map(|text| parse_size(&text).map_err(|error| error.at(format_args!("{}: limits", config::FILE))))
                .transpose()
        };
        let memory = lake.options().memory_limit.or(size(settings.memory)?).unwrap_or_else(half_of_the_machine);
        Ok(Self { memory, spill: size(settings.spill)? })
    }

    pub fn runtime(&self) -> Result<Arc<RuntimeEnv>> {
        let mut runtime = RuntimeEnvBuilder::new().with_memory_limit(self.memory, 1.0);
        if let Some(spill) = self.spill {
            runtime = runtime.with_max_temp_directory_size(spill as u64);
        }
        Ok(runtime.build_arc()?)
    }

    pub fn fit(&self, config: SessionConfig) -> SessionConfig {
        config
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn a_size_needs_a_unit() {
        assert_eq!((parse_size("512MB").unwrap(), parse_size(" 1.5 GiB").unwrap()), (512 << 20, 3 << 29));
        for text in ["", "512", "GB", "-1GB", "1MB", "4 гига", "NaN GB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
