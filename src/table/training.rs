//! Reads a training file, deciding what each column is.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::kind::Kind;
use super::schema::{Reading, split_targets};
use super::{Examples, Options, Reader, Schema, listed, quoted, suspect};
use crate::Space;
use crate::model::{Column, Data, Settings, Target};

/// What the user says about the columns of a training file.
#[derive(clap::Args, Clone, Debug)]
pub struct Roles {
    /// The columns to predict
    #[arg(long, required = true, value_name = "COL,…", value_delimiter = ',')]
    pub target: Vec<String>,
    /// Where the target lies: euclidean, simplex, sphere, angles, rotation, spd, spd_log, hyperbolic, or a
    /// product such as 'angles:1*euclidean'
    #[arg(long)]
    pub space: Space,
    /// The columns to predict from [default: all others]
    #[arg(long, value_name = "COL,…", value_delimiter = ',', conflicts_with = "ignore")]
    pub features: Vec<String>,
    /// Columns to leave out
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// Features that are categories, though they hold numbers
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    pub categorical: Vec<String>,
    /// Features that are dates (year first) or times of day; they are otherwise left out
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    pub dates: Vec<String>,
    /// Rows that agree in this column, such as one patient's, stay on one side of every validation split
    #[arg(long, value_name = "COL")]
    pub group: Option<String>,
}

/// A training file, read.
pub struct Training {
    /// Its rows.
    pub examples: Examples,
    /// How its target is written.
    pub target: Target,
    /// How further files are to be read.
    pub schema: Schema,
}

impl Training {
    /// Reads `path`, and respells the names in `settings` as the header has them.
    pub fn read(path: &Path, options: &Options, roles: &Roles, settings: &mut Settings) -> Result<Self> {
        let group = roles.group.as_slice();
        let expected = [&roles.target, &roles.features, &roles.ignore, &roles.categorical, group].concat();
        let mut reader = Reader::open(path, options, &expected)?;
        let (targets, group) = (reader.find(&roles.target)?, reader.find(group)?);
        let declared = roles.declared(&reader, settings)?;
        let places = roles.features(&reader, &targets, &group, &declared)?;

        let mut table = reader.read_all(&[targets.as_slice(), &group, &places].concat())?;
        let (targets, values, mut notes) = split_targets(&mut table, targets.len())?;
        let names: Vec<_> = targets.columns.iter().map(|cells| cells.name.clone()).collect();
        let target =
            Target::infer(&roles.space, settings.unit, &names, &values).map_err(|error| targets.locate(error))?;
        let points = target.to_points(&values)?;
        notes.extend(target.warnings(&values));
        for cells in &targets.columns {
            notes.extend(suspect::warning(&Column::numbers(&cells.name, cells.numbers()?)));
        }
        let groups = table.take(group.len()).columns.first().map(|cells| cells.labels().collect());

        let (mut inputs, mut features, mut empty) = (Vec::new(), Vec::new(), Vec::new());
        for (place, cells) in places.iter().zip(table.columns) {
            let name = &cells.name;
            let reading = match declared.get(place).ok_or_else(|| Kind::of(&cells)) {
                Ok(&reading) => reading,
                Err(Kind::Empty) => {
                    empty.extend((!name.is_empty()).then(|| name.clone()));
                    continue;
                }
                Err(_) if name.is_empty() => {
                    notes.push(format!("left out column {}, which has no name", place + 1));
                    continue;
                }
                Err(Kind::Dates) if roles.features.is_empty() => {
                    notes.push(format!("left out {}, which holds dates or times; --dates uses it", quoted(name)));
                    continue;
                }
                Err(Kind::Dates) => Reading::Date,
                Err(Kind::Numbers) => Reading::Number,
                Err(Kind::Labels) => Reading::Category,
            };
            features.extend(reading.apply(name, &cells).map_err(|error| match reading {
                Reading::Number => {
                    anyhow!("{error}. If the column is not numbers, name it in --categorical or --ignore")
                }
                _ => error,
            })?);
            inputs.push((cells.name, reading));
        }
        notes.extend(features.iter().filter_map(suspect::warning));
        if !empty.is_empty() {
            notes.push(format!("left out {}: no values", listed(&empty)));
        }
        if features.is_empty() {
            let reasons: String = notes.iter().map(|note| format!("; {note}")).collect();
            bail!("{} has no column to predict from{reasons}", reader.file());
        }
        let angles = inputs.iter().filter(|(_, reading)| matches!(reading, Reading::Angle(_)));
        settings.angles = angles.map(|(name, _)| name.clone()).collect();
        // A column that the user names as a feature is meant as one, whatever it looks like.
        let named = reader.find(&[&settings.force[..], &roles.features, &roles.categorical].concat())?;
        let named: HashSet<_> = named.into_iter().map(|place| &reader.names()[place]).collect();
        settings.force = inputs.iter().map(|(name, _)| name).filter(|name| named.contains(name)).cloned().collect();
        let examples = Examples { data: Data { features, points, groups }, lines: targets.lines.to_vec(), notes };
        Ok(Self { examples, target, schema: Schema { inputs, options: options.clone() } })
    }
}

impl Roles {
    /// The readings that the user asked for, by place.
    fn declared(&self, reader: &Reader, settings: &Settings) -> Result<HashMap<usize, Reading>> {
        let angles = settings.unit.map(|unit| (&settings.angles, Reading::Angle(unit)));
        let mut declared = HashMap::new();
        for (names, reading) in
            [(&self.categorical, Reading::Category), (&self.dates, Reading::Date)].into_iter().chain(angles)
        {
            for place in reader.find(names)? {
                let (name, before) = (quoted(&reader.names()[place]), declared.insert(place, reading));
                ensure!(
                    before.is_none_or(|r| r == reading),
                    "name {name} in only one of --categorical, --dates and --angles"
                );
            }
        }
        Ok(declared)
    }

    /// The places of the columns that may be features, in the file's order.
    fn features(
        &self,
        reader: &Reader,
        targets: &[usize],
        group: &[usize],
        declared: &HashMap<usize, Reading>,
    ) -> Result<Vec<usize>> {
        let name = |place: &usize| quoted(&reader.names()[*place]);
        let mut taken = HashSet::new();
        for place in targets {
            ensure!(taken.insert(*place), "--target names {} twice", name(place));
        }
        let (ignored, mut asked) = (reader.find(&self.ignore)?, reader.find(&self.features)?);
        asked.extend(declared.keys());
        asked.sort_unstable();
        asked.dedup();
        for place in &asked {
            ensure!(!taken.contains(place), "{} is a target, so it cannot be a feature too", name(place));
            ensure!(!ignored.contains(place), "{} is in --ignore, so it cannot be a feature too", name(place));
        }
        if !self.features.is_empty() {
            return Ok(asked);
        }
        taken.extend(ignored.iter().chain(group));
        Ok((0..reader.names().len()).filter(|place| !taken.contains(place) || declared.contains_key(place)).collect())
    }
}
