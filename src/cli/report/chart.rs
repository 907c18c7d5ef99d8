//! The look that all of the report's pictures share.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// The page's style sheet repeats these in its legends.
pub const MODEL: RGBColor = RGBColor(0x1f, 0x6f, 0xb4);
pub const TRUTH: RGBColor = RGBColor(0xd9, 0x5f, 0x02);
pub const INK: RGBColor = RGBColor(0x22, 0x26, 0x2b);
pub const MUTED: RGBColor = RGBColor(0x9a, 0xa1, 0xa9);
pub const FAINT: RGBColor = RGBColor(0xe3, 0xe6, 0xea);

/// plotters rounds to whole pixels, so pictures are drawn this much larger than the page shows them.
pub const FINE: u32 = 4;

pub type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
pub type Point = (f64, f64);

/// The extent of a picture, with the names of its axes unless it draws its own frame.
#[derive(Clone)]
pub struct Frame {
    pub x: Range<f64>,
    pub y: Range<f64>,
    pub names: Option<[String; 2]>,
    /// Whether it is about twice as wide as high, as maps are.
    pub wide: bool,
}

impl Frame {
    pub fn named(x: Range<f64>, y: Range<f64>, names: [&str; 2]) -> Self {
        Self { x, y, names: Some(names.map(short)), wide: false }
    }

    fn size(&self) -> (u32, u32) {
        (if self.wide { 510 } else { 330 }, if self.names.is_some() { 290 } else { 330 })
    }

    /// [`Frame::plot`], for a page.
    pub fn svg(&self, draw: impl FnOnce(&mut Chart) -> Result<()>) -> Result<String> {
        Ok(format!("<div style=\"width: {}px\">{}</div>", self.size().0, self.plot(draw)?))
    }

    /// The SVG of what `draw` puts in this frame.
    pub fn plot(&self, draw: impl FnOnce(&mut Chart) -> Result<()>) -> Result<String> {
        let (width, height) = self.size();
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, (FINE * width, FINE * height)).into_drawing_area();
            let mut builder = ChartBuilder::on(&area);
            if self.names.is_some() {
                builder
                    .margin_top(FINE * 8)
                    .margin_right(FINE * 14)
                    .x_label_area_size(FINE * 40)
                    .y_label_area_size(FINE * 60);
            }
            let mut chart = builder.build_cartesian_2d(self.x.clone(), self.y.clone())?;
            if let Some([x, y]) = &self.names {
                let mut mesh = chart.configure_mesh();
                mesh.max_light_lines(0).bold_line_style(pen(FAINT, 1)).axis_style(pen(MUTED, 1));
                mesh.set_all_tick_mark_size(FINE * 4).x_labels(8).y_labels(8);
                mesh.x_label_formatter(&|at| tick(at, &self.x))
                    .y_label_formatter(&|at| tick(at, &self.y))
                    .label_style(font())
                    .x_desc(x)
                    .y_desc(y)
                    .draw()?;
            }
            draw(&mut chart)?;
            area.present()?;
        }
        Ok(svg)
    }
}

/// One SVG file with `plots`, whose axes are named, three to a row.
pub fn sheet(plots: &[String]) -> String {
    let (width, height) = Frame::named(0.0..1.0, 0.0..1.0, [""; 2]).size();
    let place = |(plot, i): (&String, u32)| {
        format!(
            r#"<g transform="translate({} {}) scale({})">{plot}</g>"#,
            i % 3 * width,
            i / 3 * height,
            1.0 / f64::from(FINE)
        )
    };
    let (all, rows): (String, _) = (plots.iter().zip(0..).map(place).collect(), plots.len().div_ceil(3) as u32);
    let size = format!(r#"width="{}" height="{}""#, 3 * width, rows * height);
    format!(r#"<svg xmlns="http://www.w3.org/2000/svg" {size}><rect {size} fill="white"/>{all}</svg>"#) + "\n"
}

/// A range a little wider than `numbers`, and never empty.
pub fn extent(numbers: impl Iterator<Item = f64>) -> Range<f64> {
    let finite = numbers.filter(|number| number.is_finite());
    let (low, high) = finite
        .fold(None, |ends, x| ends.map_or(Some((x, x)), |(low, high)| Some((x.min(low), x.max(high)))))
        .unwrap_or_default();
    let size = low.abs().max(high.abs());
    let margin = if high - low > 1e-9 * size { 0.04 * (high - low) } else { 0.05 * size.max(1.0) };
    low - margin..high + margin
}

/// A line of `width` pixels on the page.
pub fn pen(colour: impl Color, width: u32) -> ShapeStyle {
    colour.stroke_width(FINE * width)
}

pub fn line(chart: &mut Chart, points: impl IntoIterator<Item = Point>, style: ShapeStyle) -> Result<()> {
    chart.draw_series(LineSeries::new(points, style))?;
    Ok(())
}

/// Writes `text` centred on `at`.
pub fn label(chart: &mut Chart, text: &str, at: Point) -> Result<()> {
    label_in(chart, text, at, INK)
}

pub fn label_in(chart: &mut Chart, text: &str, at: Point, colour: RGBColor) -> Result<()> {
    chart.draw_series([Text::new(short(text), at, font().color(&colour).pos(Pos::new(HPos::Center, VPos::Center)))])?;
    Ok(())
}

fn font() -> TextStyle<'static> {
    ("sans-serif", FINE * 15).into_font().color(&INK)
}

fn short(name: &str) -> String {
    let shown = name.chars().take(32).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(name.chars().nth(32).map(|_| '…')).collect()
}

fn tick(number: &f64, range: &Range<f64>) -> String {
    // Adding up steps leaves noise in the last digits, and in place of 0.
    let number = &if number.abs() < 1e-12 * (range.end - range.start) { 0.0 } else { *number };
    let number = format!("{number:.8e}").parse().unwrap_or(*number) + 0.0;
    if number == 0.0 || (1e-3..1e6).contains(&number.abs()) { number.to_string() } else { format!("{number:e}") }
}
