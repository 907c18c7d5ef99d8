//! The least few values of each row. `least.cu` is the other side.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{Address, File, Gpu, Rows, Teams, source};

pub const LEAST: File = source!("least.cu");

/// Each piece of a row finds its own `k`, which pays only while those are few.
const MOST_FOR_PIECES: i64 = 256;

#[repr(C)]
pub struct Selection<'a> {
    all: Rows,
    k: i64,
    values: Address<'a>,
    indices: Address<'a>,
}

/// The `k` least values `[rows, k]` of rows of `count`, and their indices. Equal values come in the order of
/// their indices, and NaN counts as −∞. `launch` starts a kernel that calls `select`.
pub fn least(
    gpu: Gpu,
    [rows, count, k]: [i64; 3],
    kind: Kind,
    launch: impl FnOnce(Teams, Selection) -> Result<()>,
) -> Result<(Tensor, Tensor)> {
    let teams = if k <= MOST_FOR_PIECES { Teams::split(gpu, rows, count) } else { Teams::whole(gpu, rows, count) };
    let sizes = [rows, teams.all.splits * k];
    let (values, indices) = (gpu.empty(&sizes, kind)?, gpu.empty(&sizes, Kind::Int64)?);
    launch(teams, Selection { all: teams.all, k, values: (&values).into(), indices: (&indices).into() })?;
    if teams.all.splits == 1 {
        return Ok((values, indices));
    }
    let order = values.argsort_stable(true, -1, false).narrow(-1, 0, k);
    Ok((values.gather(-1, &order, false), indices.gather(-1, &order, false)))
}
