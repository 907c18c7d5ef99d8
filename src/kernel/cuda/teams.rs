//! How work is shared among teams of threads. `team.cu` is the other side.

use anyhow::{Context, Result};

use super::Gpu;

const WARP: i64 = 32;
const MOST_LANES: i64 = 256;
/// The fewest, a comfortable number, and the most items for a lane of a long row.
const ITEMS: [i64; 3] = [8, 32, 64];

/// Rows of `count` items, each cut into `splits` pieces.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Rows {
    pub rows: i64,
    pub count: i64,
    pub splits: i64,
}

/// A team of `lanes` threads for each piece of `all`.
#[derive(Clone, Copy)]
pub struct Teams {
    pub all: Rows,
    lanes: i64,
}

impl Teams {
    /// One thread for each of `count` items.
    pub fn each(count: i64) -> Self {
        Self { all: Rows { rows: count, count: 1, splits: 1 }, lanes: 1 }
    }

    /// One team for each row: part of a warp for a short one, and up to a block for a long one.
    pub fn whole(gpu: Gpu, rows: i64, count: i64) -> Self {
        let mut lanes = ((count as u64).div_ceil(ITEMS[0] as u64).next_power_of_two() as i64).min(MOST_LANES);
        // Smaller teams spend less on merging, so long as they fill the device.
        while lanes > WARP && count / lanes < ITEMS[1] && rows * lanes / 2 >= gpu.threads() {
            lanes /= 2;
        }
        Self { all: Rows { rows, count, splits: 1 }, lanes }
    }

    /// Also cuts up rows that are very long, or too few to fill the device.
    pub fn split(gpu: Gpu, rows: i64, count: i64) -> Self {
        let Self { all, lanes } = Self::whole(gpu, rows, count);
        let to_fill = (gpu.threads() / (rows * lanes)).min(count / (lanes * ITEMS[0]));
        Self { all: Rows { splits: to_fill.max((count - 1) / (lanes * ITEMS[2]) + 1), ..all }, lanes }
    }

    /// Lone threads for rows whose items lie far apart in memory, next to those of the neighbouring rows.
    pub fn across(gpu: Gpu, rows: i64, count: i64) -> Self {
        let splits = (2 * gpu.threads() / rows).min(count / ITEMS[0]).max(1);
        Self { all: Rows { rows, count, splits }, lanes: 1 }
    }

    /// The blocks, the lanes of a team and the teams of a block.
    pub(super) fn grid(self) -> Result<[u32; 3]> {
        let together = if self.lanes > WARP { 1 } else { 4 * WARP / self.lanes };
        let blocks = i32::try_from((self.all.rows * self.all.splits + together - 1) / together);
        Ok([blocks.context("too many rows for one launch")? as u32, self.lanes as u32, together as u32])
    }
}
