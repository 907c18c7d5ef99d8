//! The one reader of tables.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::cells::{Cells, Origin, Table};
use super::layout::{Layout, SURVEYED, reach};
use super::lines::{Newlines, Records, trimmed};
use super::names::Names;
use super::{Decimal, LONGEST_ROW, Options, counted, quoted};

/// Reads a CSV file a batch of rows at a time.
pub struct Reader {
    records: Records,
    names: Names,
    layout: Layout,
    origin: Rc<Origin>,
    decimal: Option<Decimal>,
    /// The line that the latest row, or the header, ended on.
    last_line: u64,
    rows: usize,
    blank_lines: u64,
    /// How many rows began with a word such as "Total", and the line that the latest ended on.
    totals: (usize, u64),
    /// Whether bare separators between rows are a row of missing values.
    keeps_empty_rows: bool,
    /// How many of those are still to be handed out before the latest record.
    waiting: usize,
}

impl Reader {
    /// Opens `path`, or standard input for `-`. `expected` names help to tell the header from a title.
    pub fn open(path: &Path, options: &Options, expected: &[String]) -> Result<Self> {
        let (file, bytes): (_, Box<dyn Read>) = if path == Path::new("-") {
            ("standard input".to_owned(), Box::new(io::stdin()))
        } else {
            let opened = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            (path.display().to_string(), Box::new(opened))
        };
        // UTF-8 passes through as it is, so that a fault in it is reported and not replaced.
        let encoding = options.encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(encoding.is_none())
            .strip_bom(true)
            .build(bytes);
        let mut text = BufReader::new(Newlines::new(text));
        let (mut start, mut capped) = (Vec::new(), text.by_ref().take(LONGEST_ROW as u64));
        for _ in 0..SURVEYED {
            capped.read_until(b'\n', &mut start).with_context(|| format!("cannot read {file}"))?;
        }
        let layout = Layout::survey(&start, expected);
        let mut records = Records::new(layout.separator, Box::new(Cursor::new(start).chain(text)));
        for _ in 0..=layout.titles {
            ensure!(records.advance(&file)?, "{file} is empty");
        }
        let (header, line) = (&records.record, records.lines.0);
        ensure!(reach(header) > 0, "{file} is empty");
        ensure!(
            !layout.headless,
            "{file} has no header: line {line} holds numbers; add a first line that names its {}",
            counted(reach(header), "column")
        );
        let written = header.iter().take(reach(header)).map(|name| trimmed(name).to_owned()).collect();
        let names = Names::new(written).with_context(|| format!("{file}, line {line}"))?;
        let usual = if layout.separator == b';' { Decimal::Comma } else { Decimal::Point };
        let origin = Rc::new(Origin::new(file, &options.missing, usual));
        let (last_line, decimal) = (records.lines.1, options.decimal);
        Ok(Self {
            records,
            names,
            layout,
            origin,
            decimal,
            last_line,
            rows: 0,
            blank_lines: 0,
            totals: (0, 0),
            keeps_empty_rows: false,
            waiting: 0,
        })
    }

    /// What messages call the file.
    pub fn file(&self) -> &str {
        &self.origin.file
    }

    /// The header's names; an empty one for a column that has none.
    pub fn names(&self) -> &[String] {
        &self.names.written
    }

    /// The places of the columns called `names`, whatever their case and spacing.
    pub fn find(&self, names: &[String]) -> Result<Vec<usize>> {
        self.names.find_all(names).with_context(|| self.file().to_owned())
    }

    /// Takes bare separators between rows for a row in which every value is missing, not for a blank line.
    pub fn keep_empty_rows(&mut self) {
        self.keeps_empty_rows = true;
    }

    /// What to tell the user if blank lines stood between the rows so far.
    pub fn blank_lines(&self) -> Option<String> {
        let lines = counted(self.blank_lines as usize, "blank line");
        (self.blank_lines > 0).then(|| format!("{}: passed over {lines} between the rows", self.file()))
    }

    /// The columns at `places` of all the rows. A file with no rows is an error.
    pub fn read_all(&mut self, places: &[usize]) -> Result<Table> {
        self.read(places, usize::MAX, usize::MAX)
    }

    /// The same of the next rows: at most `most`, fewer if they are very long, and none at the end.
    pub fn read_batch(&mut self, places: &[usize], most: usize) -> Result<Table> {
        self.read(places, most, 4 * LONGEST_ROW)
    }

    fn read(&mut self, places: &[usize], most: usize, mut bytes: usize) -> Result<Table> {
        let mut columns = vec![(String::new(), Vec::new()); places.len()];
        let mut lines = Vec::new();
        while lines.len() < most && bytes > 0 && self.next_row()? {
            lines.push(self.records.lines.0);
            bytes = bytes.saturating_sub(self.records.record.as_slice().len());
            for ((text, ends), &place) in columns.iter_mut().zip(places) {
                text.push_str(if self.waiting > 0 { "" } else { trimmed(&self.records.record[place]) });
                ends.push(text.len());
            }
        }
        ensure!(self.rows > 0, "{} has a header but no rows", self.file());
        let lines = Rc::new(lines);
        let cells = |((text, ends), &place): (_, &usize)| Cells {
            name: self.names()[place].clone(),
            text,
            ends,
            decimal: self.decimal.or(self.layout.decimals.get(place).copied().flatten()),
            lines: lines.clone(),
            origin: self.origin.clone(),
        };
        let columns = columns.into_iter().zip(places).map(cells).collect();
        Ok(Table { columns, lines, origin: self.origin.clone() })
    }

    fn next_row(&mut self) -> Result<bool> {
        if self.waiting > 0 {
            self.waiting -= 1;
            return Ok(true);
        }
        let (width, mut empty_rows) = (self.names().len(), 0);
        while self.records.advance(&self.origin.file)? {
            let (record, (line, end)) = (&self.records.record, self.records.lines);
            let filled = reach(record);
            // `""` is how a table of one column writes a missing value.
            if filled == 0 && !(width == 1 && record.len() == 1 && record[0].is_empty()) {
                empty_rows += usize::from(self.keeps_empty_rows && record.len() >= width.max(2));
                continue;
            }
            if record.len() < width || filled > width {
                return Err(self.ragged(if filled > width { filled } else { record.len() }));
            }
            let dashes = || record.iter().map(trimmed).all(|cell| ["", "-"].contains(&cell));
            ensure!(
                self.rows > 0 || width == 1 || !dashes(),
                "{}, line {line}: this looks like a row of units; delete it",
                self.file()
            );
            let first = trimmed(&record[0]).trim_end_matches(':');
            if ["total", "totals", "grand total", "sum", "average"].iter().any(|word| first.eq_ignore_ascii_case(word))
            {
                self.totals = (self.totals.0 + 1, end);
            }
            self.blank_lines += line - self.last_line - 1 - empty_rows as u64;
            (self.last_line, self.rows, self.waiting) = (end, self.rows + 1, empty_rows);
            return Ok(true);
        }
        if self.totals == (1, self.last_line) && self.rows > 2 {
            bail!("{}, line {}: the last row is a total of the others; delete it", self.file(), self.last_line);
        }
        Ok(false)
    }

    fn ragged(&self, count: usize) -> anyhow::Error {
        let (file, line, width) = (self.file(), self.records.lines.0, self.names().len());
        let cure = if count > width {
            format!("put quotes round a cell that holds a {}", quoted(&char::from(self.layout.separator).to_string()))
        } else {
            format!("complete the row, or delete it if {} is no data", quoted(&self.records.record[0]))
        };
        anyhow!("{file}, line {line}: expected {} as in the header, got {count}; {cure}", counted(width, "cell"))
    }
}
