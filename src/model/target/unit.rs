//! The unit that a user's angles are in.

use std::f64::consts::{PI, TAU};
use std::fmt;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

/// Degrees or radians. It is always given, never guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// Degrees
    Deg,
    /// Radians
    Rad,
}

impl Unit {
    /// A whole turn.
    pub fn turn(self) -> f64 {
        if self == Self::Deg { 360.0 } else { TAU }
    }

    /// One radian.
    pub fn per_radian(self) -> f64 {
        if self == Self::Deg { 180.0 / PI } else { 1.0 }
    }

    /// `angle` in radians, or why it cannot be an angle in this unit.
    pub fn radians(self, angle: f64) -> Result<f64> {
        // Noise may carry an angle past a whole turn, but not to 999, which stands for a missing value.
        if angle.abs() > 1.5 * self.turn() {
            match self {
                Self::Rad => bail!("{angle} is far beyond 2π and looks like degrees; use the unit `deg`, or wrap it"),
                Self::Deg => bail!("{angle} is far beyond 360°; mark it as missing (--missing {angle}), or wrap it"),
            }
        }
        Ok(angle / self.per_radian())
    }

    /// `radians` in this unit, without the last digits' noise that conversion adds.
    pub(super) fn express(self, radians: f64) -> f64 {
        if self == Self::Deg { (radians.to_degrees() * 1e10).round() / 1e10 + 0.0 } else { radians }
    }

    /// `radians` in this unit, within half a turn of 0 if `signed` and otherwise from 0 to just under a turn.
    pub(super) fn wrap(self, radians: f64, signed: bool) -> f64 {
        let (angle, turn) = (self.express(radians), self.turn());
        let low = if signed { -turn / 2.0 } else { 0.0 };
        if (low..low + turn).contains(&angle) {
            return angle;
        }
        let wrapped = self.express(low / self.per_radian() + (radians - low / self.per_radian()).rem_euclid(TAU));
        if wrapped >= low + turn { low } else { wrapped }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if *self == Self::Deg { "deg" } else { "rad" })
    }
}
