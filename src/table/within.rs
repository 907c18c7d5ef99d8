//! Reads the set that predictions must lie in.

use std::path::Path;

use anyhow::Result;

use super::{Options, Reader};
use crate::model::{Form, Target};
use crate::set::Set;

/// The set in a JSON or GeoJSON file, or the points in a table that has `target`'s columns.
pub fn read_set(path: &Path, target: &Target, options: &Options) -> Result<Set> {
    if Set::is_json(path) {
        return Set::read(path, target.space());
    }
    let reader = Reader::open(path, options, target.columns())?;
    let mut names = target.columns().to_vec();
    // A list of places seldom comes from the same source as the training file.
    if let [part] = &target.parts().collect::<Vec<_>>()[..]
        && let Form::Place { longitude_first, .. } = *part.form
        && reader.find(&names).is_err()
    {
        let known =
            |spellings: &[&str]| spellings.iter().map(|&name| [name.to_owned()]).find(|name| reader.find(name).is_ok());
        if let (Some(latitude), Some(longitude)) =
            (known(&["latitude", "lat"]), known(&["longitude", "lon", "long", "lng"]))
        {
            names = if longitude_first { [longitude, latitude] } else { [latitude, longitude] }.concat();
        }
    }
    let list = reader.numeric(&names)?;
    Set::points(&target.to_points(&list.values).map_err(|error| list.locate(error))?, target.space())
}
