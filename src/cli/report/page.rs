//! The report's HTML.

use anyhow::Result;
use html_escape::encode_safe as text;
use pattn::model::{FeatureKind, Model, Scores};
use pattn::table::counted;

use super::gallery::Gallery;
use super::summary;
use crate::cli::{rounded, with_unit};

/// Everything that the page says.
pub struct Page<'a> {
    /// The names of the model's file and the test file.
    pub files: [String; 2],
    pub model: &'a Model,
    pub coverage: f64,
    pub scores: Scores,
    pub gallery: Gallery,
}

impl Page<'_> {
    pub fn html(&self) -> Result<String> {
        let (target, gallery) = (self.model.target(), &self.gallery);
        let title = format!("Forecasts of {}", text(&target.columns().join(", ")));
        let [model, test] = self.files.each_ref().map(text);
        let within = self.model.within().map_or(String::new(), |set| format!(", within {}", text(&set.to_string())));
        let charts = [
            figure(
                &summary::errors(&gallery.errors, &gallery.constant_errors, target.distance_unit())?,
                &format!(
                    "Errors of <b class=model>the model</b> and of <b class=truth>a constant forecast</b>, on {}.",
                    counted(gallery.errors.len(), "row")
                ),
            ),
            figure(
                &summary::calibration(&self.scores.calibration)?,
                "Calibration. Honest regions hold the truth as often as asked, which is <b class=muted>the diagonal</b>.",
            ),
            figure(
                &summary::training(self.model.curve())?,
                "Training curve of each network, on its <b class=muted>training</b> and <b class=model>validation</b> rows.",
            ),
        ];
        Ok(format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
<h1>{title}</h1>
<p>{model} on {rows} of {test}. It predicts {described}, in the space <code>{space}</code>{within}.</p>
<h2>Scores</h2>
{scores}
<div class=figures>{charts}</div>
<h2>Forecasts, from good to poor</h2>
<p>Drawn here: {views}. Colours mark <b class=model>the forecast's probability</b>, <b>the prediction</b> and <b class=truth>the truth</b>.
Grey cells, if any, show where the training targets were.</p>
<div class=figures>{exhibits}</div>
<h2>Features</h2>
{features}
</html>
"#,
            style = include_str!("page.css"),
            rows = counted(self.scores.rows, "row"),
            described = text(&target.describe()),
            space = text(&self.model.space().to_string()),
            scores = self.score_table(),
            charts = charts.concat(),
            views = text(&gallery.views.join(", and ")),
            exhibits = self.exhibits(),
            features = self.features(),
        ))
    }

    fn distance(&self, distance: f64) -> String {
        with_unit(distance, self.model.target().distance_unit())
    }

    fn score_table(&self) -> String {
        let scores = &self.scores;
        let row = |name: &str, own: String, constant: String, meaning: &str| {
            format!("<tr><th>{}<td class=number>{own}<td class=number>{constant}<td>{meaning}\n", text(name))
        };
        let alone = |name: &str, own: String, meaning: &str| row(name, own, String::new(), meaning);
        let factors = self.scores.factors.iter().map(|factor| {
            let distance = with_unit(factor.mean_distance, factor.unit);
            alone(&format!("… in {}", factor.columns.join(", ")), distance, "Within this factor alone")
        });
        let [own, constant] =
            [scores.mean_distance, scores.baseline_mean_distance].map(|distance| self.distance(distance));
        let [energy, constant_energy] = [scores.energy_score, scores.baseline_energy_score].map(rounded);
        let rows = [
            row("Mean distance", own, constant, "From the prediction to the truth; lower is better"),
            factors.collect(),
            row("Energy score", energy, constant_energy, "Judges the whole forecast; lower is better"),
            alone(
                "Coverage",
                rounded(scores.coverage),
                &format!("Share of truths in regions meant to hold {}", self.coverage),
            ),
            alone(
                "Region size",
                self.distance(scores.region_size),
                "Radius of one ball as large as a region, on average",
            ),
            alone("Largest violation", rounded(scores.max_violation), "The furthest that a prediction is from the set"),
        ];
        format!(
            "<table><tr><th><th class=number>Model<th class=number>Constant baseline<th>\n{}</table>",
            rows.concat()
        )
    }

    fn exhibits(&self) -> String {
        let figures = self.gallery.exhibits.iter().map(|exhibit| {
            let side = exhibit
                .covered
                .map_or("", |inside| if inside { ", inside the region" } else { ", outside the region" });
            let error = self.distance(exhibit.error);
            figure(&exhibit.pictures.concat(), &format!("Line {}: off by {error}{side}", exhibit.line))
        });
        figures.collect()
    }

    fn features(&self) -> String {
        let kinds =
            [(FeatureKind::Number, "Numbers"), (FeatureKind::Angle, "Angles"), (FeatureKind::Category, "Categories")];
        let lists = kinds.into_iter().filter_map(|(kind, heading)| {
            let features = self.model.features().into_iter().filter(|feature| feature.1 == kind);
            let names: Vec<_> = features.map(|(name, _)| format!("<code>{}</code>", text(name))).collect();
            (!names.is_empty()).then(|| format!("<p>{heading}: {}</p>\n", names.join(" ")))
        });
        lists.collect()
    }
}

fn figure(svg: &str, caption: &str) -> String {
    format!("<figure>{svg}<figcaption>{caption}</figcaption></figure>\n")
}
