//! Draws one forecast.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use tch::Tensor;

use super::chart::{Chart, FAINT, FINE, Frame, INK, MODEL, MUTED, Point, TRUTH, extent, label, line, pen};
use super::view::{HEIGHT, Place, Style, View};

const SECTORS: usize = 36;
const BARS: usize = 40;
const CELLS: usize = 44;
const ELLIPSES: usize = 40;

/// One row's forecast.
pub struct Measure {
    /// Of each particle.
    pub masses: Vec<f64>,
    /// `[1, *point]`.
    pub prediction: Tensor,
    /// `[1, *point]`.
    pub truth: Tensor,
}

impl View<'_> {
    /// The SVG of `measure`.
    pub fn draw(&self, measure: &Measure) -> Result<String> {
        let marks = [(self.places(&measure.prediction)?[0], INK), (self.places(&measure.truth)?[0], TRUTH)];
        let masses = &measure.masses;
        match &self.style {
            Style::Rose(quarters) => self.frame.svg(|chart| self.rose(chart, quarters, masses, marks)),
            Style::Histogram => self.histogram(masses, marks),
            Style::Ellipses => self.ellipses(masses, marks),
            Style::Plane | Style::Map | Style::Disc | Style::Triangle(_) => {
                self.frame.svg(|chart| self.cells(chart, masses, marks))
            }
        }
    }

    /// The mass in each bin that holds a particle, and the largest.
    fn binned<K: Ord>(&self, masses: &[f64], bin: impl Fn(&Place) -> Option<K>) -> (BTreeMap<K, f64>, f64) {
        let mut bins = BTreeMap::new();
        for (key, mass) in self.particles.iter().zip(masses).filter_map(|(place, mass)| Some((bin(place)?, mass))) {
            *bins.entry(key).or_insert(0.0) += mass;
        }
        let most = bins.values().copied().fold(1e-9, f64::max);
        (bins, most)
    }

    fn rose(&self, chart: &mut Chart, quarters: &[&str], masses: &[f64], marks: [(Place, RGBColor); 2]) -> Result<()> {
        for (quarter, text) in quarters.iter().enumerate() {
            let angle = TAU * quarter as f64 / 4.0;
            line(chart, [(0.0, 0.0), compass(angle, 1.0)], pen(FAINT, 1))?;
            label(chart, text, compass(angle, 1.16))?;
        }
        line(chart, arc(0.0..TAU, 0.5), pen(FAINT, 1))?;
        line(chart, arc(0.0..TAU, 1.0), pen(MUTED, 1))?;
        let step = TAU / SECTORS as f64;
        let (sectors, most) =
            self.binned(masses, |place| Some(((place[0] / step).round() as i64).rem_euclid(SECTORS as i64)));
        // A sector's area, not its length, shows its mass.
        chart.draw_series(sectors.into_iter().map(|(sector, mass)| {
            let rim = arc((sector as f64 - 0.46) * step..(sector as f64 + 0.46) * step, 0.95 * (mass / most).sqrt());
            Polygon::new(rim.chain([(0.0, 0.0)]).collect::<Vec<_>>(), MODEL.mix(0.6))
        }))?;
        for (place, colour) in marks {
            line(chart, [(0.0, 0.0), compass(place[0], 1.0)], pen(colour, 2))?;
        }
        dots(chart, marks.map(|(place, colour)| (compass(place[0], 1.0), colour)))
    }

    fn histogram(&self, masses: &[f64], marks: [(Place, RGBColor); 2]) -> Result<String> {
        let x = &self.frame.x;
        let (bars, most) = self.binned(masses, |place| bin(place[0], x, BARS));
        Frame { y: 0.0..1.1 * most, ..self.frame.clone() }.svg(|chart| {
            let bar = |(bar, mass)| [(edge(bar, x, BARS), 0.0), (edge(bar + 1, x, BARS), mass)];
            chart.draw_series(bars.into_iter().map(|entry| Rectangle::new(bar(entry), MODEL.mix(0.6).filled())))?;
            for (place, colour) in marks {
                line(chart, [(place[0], 0.0), (place[0], 1.05 * most)], pen(colour, 2))?;
            }
            dots(chart, marks.map(|(place, colour)| ((place[0], 1.05 * most), colour)))
        })
    }

    fn cells(&self, chart: &mut Chart, masses: &[f64], marks: [(Place, RGBColor); 2]) -> Result<()> {
        let Frame { x, y, wide, .. } = &self.frame;
        let across = if *wide { 2 * CELLS } else { CELLS };
        let cell = |place: &Place| bin(place[0], x, across).zip(bin(place[1], y, CELLS));
        let corners = |(i, j): (usize, usize)| [0, 1].map(|side| (edge(i + side, x, across), edge(j + side, y, CELLS)));
        let ((usual, _), (cells, most)) = (self.binned(&self.backdrop, cell), self.binned(masses, cell));
        let usual = usual.into_iter().filter(|&(_, mass)| mass > 0.0);
        chart.draw_series(usual.map(|(cell, _)| Rectangle::new(corners(cell), FAINT.filled())))?;
        let shades = cells.into_iter().map(|(cell, mass)| (cell, (100.0 * (mass / most).powf(0.7)).round() / 100.0));
        let shades = shades.filter(|&(_, shade)| shade > 0.02);
        chart.draw_series(shades.map(|(cell, shade)| Rectangle::new(corners(cell), MODEL.mix(shade).filled())))?;
        match &self.style {
            Style::Triangle(names) => {
                line(chart, [(0.0, 0.0), (1.0, 0.0), (0.5, HEIGHT), (0.0, 0.0)], pen(MUTED, 1))?;
                for (name, at) in names.iter().zip([(0.1, -0.07), (0.9, -0.07), (0.5, HEIGHT + 0.07)]) {
                    label(chart, name, at)?;
                }
            }
            Style::Disc => line(chart, arc(0.0..TAU, 1.0), pen(MUTED, 1))?,
            _ => {}
        }
        dots(chart, marks.map(|(place, colour)| ((place[0], place[1]), colour)))
    }

    fn ellipses(&self, masses: &[f64], marks: [(Place, RGBColor); 2]) -> Result<String> {
        let totals: Vec<_> =
            masses.iter().scan(0.0, |total, mass| Some(std::mem::replace(total, *total + mass) + mass)).collect();
        let at_share =
            |share: f64| self.particles[totals.partition_point(|&total| total < share).min(totals.len() - 1)];
        let drawn: Vec<_> = (0..ELLIPSES).map(|index| at_share((index as f64 + 0.5) / ELLIPSES as f64)).collect();
        let reach = |entry: usize| {
            let deviations = drawn.iter().chain(marks.iter().map(|mark| &mark.0)).map(|place| place[entry].sqrt());
            extent(deviations.flat_map(|deviation| [-deviation, deviation]))
        };
        // The unit circle under the Cholesky factor.
        let outline = |[a, b, c]: Place| {
            let rest = (c - b * b / a).max(0.0).sqrt();
            arc(0.0..TAU, 1.0).map(move |(u, v)| (a.sqrt() * u, b / a.sqrt() * u + rest * v))
        };
        Frame { x: reach(0), y: reach(2), ..self.frame.clone() }.svg(|chart| {
            drawn.iter().try_for_each(|&place| line(chart, outline(place), pen(MODEL.mix(0.3), 1)))?;
            marks.into_iter().try_for_each(|(place, colour)| line(chart, outline(place), pen(colour, 2)))
        })
    }
}

/// The first is the larger, so that both show where they meet.
fn dots(chart: &mut Chart, marks: [(Point, RGBColor); 2]) -> Result<()> {
    chart.draw_series(
        marks.into_iter().zip([5, 4]).map(|((at, colour), size)| Circle::new(at, FINE * size, colour.filled())),
    )?;
    Ok(())
}

fn compass(angle: f64, radius: f64) -> Point {
    (radius * angle.sin(), radius * angle.cos())
}

fn arc(angles: Range<f64>, radius: f64) -> impl Iterator<Item = Point> {
    let steps = ((angles.end - angles.start) * 16.0).ceil() as usize;
    (0..=steps).map(move |step| compass(edge(step, &angles, steps), radius))
}

fn bin(x: f64, range: &Range<f64>, count: usize) -> Option<usize> {
    range.contains(&x).then(|| ((x - range.start) / (range.end - range.start) * count as f64) as usize)
}

fn edge(index: usize, range: &Range<f64>, count: usize) -> f64 {
    range.start + (range.end - range.start) * index as f64 / count as f64
}
