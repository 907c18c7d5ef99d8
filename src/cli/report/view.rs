//! Which picture suits each space, and where a point falls in it.

use anyhow::Result;
use pattn::Manifold;
use pattn::model::{Forecast, Form, Part, Target, Unit};
use tch::Tensor;

use super::chart::{Frame, extent};

/// The height of a triangle with sides of 1.
pub const HEIGHT: f64 = 0.866_025_403_784_438_6;

/// A kind of picture.
pub enum Style {
    /// Sectors round a compass, with the labels of its quarters. A place is an angle in radians.
    Rose([&'static str; 4]),
    /// Bars over one number.
    Histogram,
    /// Shaded cells in a frame with axes.
    Plane,
    /// The same in a wide frame.
    Map,
    /// The same in the unit disc.
    Disc,
    /// The same in a triangle, with the names of its corners.
    Triangle([String; 3]),
    /// Outlines. A place is the upper triangle of a 2×2 covariance.
    Ellipses,
}

/// Up to three numbers that say where a point is drawn.
pub type Place = [f64; 3];

/// Finds a place from the user's values and from the point's coordinates.
type Projection = Box<dyn Fn(&[f64], &[f64]) -> Place>;

/// How one factor of the target is drawn.
pub struct View<'a> {
    target: &'a Target,
    part: Part<'a>,
    project: Projection,
    pub style: Style,
    pub frame: Frame,
    pub particles: Vec<Place>,
    /// The share of the training targets at each.
    pub backdrop: Vec<f64>,
    /// What the picture shows.
    pub words: String,
}

impl<'a> View<'a> {
    /// The frame holds `truths`, and all but the outermost particles.
    pub fn new(target: &'a Target, part: Part<'a>, baseline: &Forecast, truths: &Tensor) -> Result<Self> {
        let names = &target.columns()[part.columns.clone()];
        let (style, project, axes, words) = choose(&part, names, target.unit().unwrap_or(Unit::Rad));
        let backdrop = baseline.masses().get(0).try_into()?;
        let square = |low, high| Frame { x: low..high, y: low..high, names: None, wide: false };
        let mut view =
            Self { target, part, project, style, frame: square(-1.3, 1.3), particles: vec![], backdrop, words };
        view.particles = view.places(&baseline.particles())?;
        let truths = view.places(truths)?;
        let along = |axis: usize| {
            let mut sorted: Vec<_> = view.particles.iter().map(|place| place[axis]).collect();
            sorted.sort_by(f64::total_cmp);
            let inner = [sorted[sorted.len() / 200], sorted[sorted.len() - 1 - sorted.len() / 200]];
            extent(truths.iter().map(|place| place[axis]).chain(inner))
        };
        view.frame = match view.style {
            Style::Rose(_) => view.frame.clone(),
            Style::Disc => square(-1.05, 1.05),
            Style::Triangle(_) => Frame { y: -0.22..1.08, ..square(-0.15, 1.15) },
            Style::Map => Frame { wide: true, ..Frame::named(along(0), along(1), [&axes[0], &axes[1]]) },
            Style::Histogram | Style::Plane | Style::Ellipses => Frame::named(along(0), along(1), [&axes[0], &axes[1]]),
        };
        Ok(view)
    }

    /// The places of `points [n, *point]`.
    pub fn places(&self, points: &Tensor) -> Result<Vec<Place>> {
        let [values, points] = [self.target.to_values(points), points.flatten(1, -1)].map(|x| x.flatten(0, -1));
        let (values, points) = (Vec::<f64>::try_from(values)?, Vec::<f64>::try_from(points)?);
        let rows = values.chunks(self.target.columns().len()).zip(points.chunks(self.target.space().width()));
        let (columns, coordinates) = (&self.part.columns, &self.part.coordinates);
        Ok(rows.map(|(values, point)| (self.project)(&values[columns.clone()], &point[coordinates.clone()])).collect())
    }
}

fn choose(part: &Part, names: &[String], unit: Unit) -> (Style, Projection, [String; 2], String) {
    let (size, first, second) = (part.factor.size, names[0].clone(), names.get(1).cloned().unwrap_or_default());
    let rose = Style::Rose(match (unit, matches!(part.form, Form::Angles { signed } if !signed[0])) {
        (Unit::Deg, true) => ["0°", "90°", "180°", "270°"],
        (Unit::Deg, false) => ["0°", "90°", "±180°", "-90°"],
        (Unit::Rad, true) => ["0", "π/2", "π", "3π/2"],
        (Unit::Rad, false) => ["0", "π/2", "±π", "-π/2"],
    });
    let pair = |x: usize, y: usize| -> Projection { Box::new(move |values, _| [values[x], values[y], 0.0]) };
    let bearing = |x: f64, y: f64, z: f64| [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees(), 0.0];
    let axes = |x: &str, y: &str| [x.to_owned(), y.to_owned()];
    let (own, against) = (axes(&first, &second), format!("{second} against {first}"));
    match (part.factor.manifold, size, part.form) {
        (Manifold::Angles, 1, _) => {
            (rose, Box::new(|_, angle| [angle[0]; 3]), own, format!("{first}, clockwise from the top"))
        }
        (Manifold::Sphere, 2, _) => {
            (rose, Box::new(|_, v| [v[1].atan2(v[0]); 3]), own, format!("the angle from {first} towards {second}"))
        }
        (_, _, &Form::Place { longitude_first, .. }) => {
            let (x, y) = (usize::from(!longitude_first), usize::from(longitude_first));
            (Style::Map, pair(x, y), axes(&names[x], &names[y]), "a map".into())
        }
        (Manifold::Sphere, 3, _) => {
            let words = format!("a map of the sphere, with {} at its pole", names[2]);
            (
                Style::Map,
                Box::new(move |_, v| bearing(v[0], v[1], v[2])),
                axes("longitude (deg)", "latitude (deg)"),
                words,
            )
        }
        (Manifold::Rotation, ..) => {
            let x_axis = move |_: &[f64], q: &[f64]| {
                bearing(0.5 - q[2] * q[2] - q[3] * q[3], q[1] * q[2] + q[0] * q[3], q[1] * q[3] - q[0] * q[2])
            };
            (
                Style::Map,
                Box::new(x_axis),
                axes("azimuth (deg)", "elevation (deg)"),
                "where the turned x axis points".into(),
            )
        }
        (_, 1, _) | (Manifold::Simplex, 2, _) => (Style::Histogram, pair(0, 0), axes(&first, "probability"), first),
        (Manifold::Simplex, ..) => {
            let third = if size == 3 { names[2].clone() } else { "the other shares".into() };
            let words = format!("the mixture of {first}, {second} and {third}");
            let project = |_: &[f64], s: &[f64]| [(1.0 - s[0] + s[1]) / 2.0, HEIGHT * (1.0 - s[0] - s[1]), 0.0];
            (Style::Triangle([first, second, third]), Box::new(project), own, words)
        }
        (Manifold::Spd | Manifold::SpdLog, ..) => {
            let next = &names[size + usize::from(*part.form != Form::Triangle)];
            let words = "the first two variables' ellipse of one standard deviation".into();
            (
                Style::Ellipses,
                Box::new(move |_, m| [m[0], m[1], m[size + 1]]),
                axes(&format!("√{first}"), &format!("√{next}")),
                words,
            )
        }
        (Manifold::Sphere | Manifold::Hyperbolic, ..) => (Style::Disc, pair(0, 1), own, against + " in the unit disc"),
        (Manifold::Euclidean | Manifold::Angles, ..) => (Style::Plane, pair(0, 1), own, against),
    }
}
