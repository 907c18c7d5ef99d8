//! Cuts text into records that know their line.

use std::io::{self, Read};

use anyhow::{Result, bail, ensure};
use csv::{ErrorKind, StringRecord};

use super::{LONGEST_CELL, LONGEST_ROW, MOST_COLUMNS};

/// Ends every line, the last too, with `\n`: the one line end that the CSV parser counts.
pub struct Newlines<R> {
    text: R,
    after_return: bool,
    in_line: bool,
}

impl<R> Newlines<R> {
    pub fn new(text: R) -> Self {
        Self { text, after_return: false, in_line: false }
    }
}

impl<R: Read> Read for Newlines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(buffer)?;
            if count == 0 {
                let unfinished = !buffer.is_empty() && std::mem::take(&mut self.in_line);
                return (if unfinished { &b"\n"[..] } else { &[] }).read(buffer);
            }
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                let second_half = std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n';
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!second_half);
            }
            if kept > 0 {
                self.in_line = buffer[kept - 1] != b'\n';
                return Ok(kept);
            }
        }
    }
}

/// The parser that both the survey of a file's start and the reading itself use.
pub fn parser<R: Read>(separator: u8, text: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// Text that ends early once a record has taken its share, so that an endless line cannot fill the memory.
struct Rationed {
    text: io::Take<Box<dyn Read>>,
    ended: bool,
}

impl Read for Rationed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.text.read(buffer).inspect(|&count| self.ended = count == 0)
    }
}

/// The records of a file, one at a time.
pub struct Records {
    parser: csv::Reader<Rationed>,
    /// The latest record.
    pub record: StringRecord,
    /// The lines that it starts and ends on, counted from 1.
    pub lines: (u64, u64),
}

impl Records {
    /// `text` has passed through [`Newlines`].
    pub fn new(separator: u8, text: Box<dyn Read>) -> Self {
        let parser = parser(separator, Rationed { text: text.take(0), ended: false });
        Self { parser, record: StringRecord::new(), lines: (0, 0) }
    }

    /// Moves to the next record, if there is one.
    pub fn advance(&mut self, file: &str) -> Result<bool> {
        self.parser.get_mut().text.set_limit(LONGEST_ROW as u64);
        let read = self.parser.read_record(&mut self.record);
        let (source, next) = (self.parser.get_ref(), self.lines.1 + 1);
        ensure!(
            !source.ended || source.text.limit() > 0,
            "{file}, line {next}: the row is longer than the limit of {} MiB; is a quote (\") left open?",
            LONGEST_ROW >> 20
        );
        let last = self.parser.position().line() - 1;
        match read.map_err(csv::Error::into_kind) {
            Ok(false) => return Ok(false),
            // Every line has its end, so only an open quote carries a record to the end of the text.
            Ok(true) if source.ended => bail!("{file}, line {next}: a quote (\") opens here and is never closed"),
            Ok(true) => {}
            Err(ErrorKind::Io(error)) => bail!("cannot read {file}: {error}"),
            Err(_) => bail!(
                "{file}, line {}: this is not UTF-8 text; save the table as \"CSV UTF-8\", or name its \
                --encoding, such as windows-1252",
                last.max(1)
            ),
        }
        let (text, width) = (self.record.as_slice(), self.record.len());
        let first = last - if last == next { 0 } else { text.matches('\n').count() as u64 };
        self.lines = (first, last);
        ensure!(width <= MOST_COLUMNS, "{file}, line {first}: {width} columns are past the limit of {MOST_COLUMNS}");
        ensure!(
            text.len() <= LONGEST_CELL || self.record.iter().all(|cell| cell.len() <= LONGEST_CELL),
            "{file}, line {first}: a cell is longer than the limit of {} MiB; is a quote (\") left open?",
            LONGEST_CELL >> 20
        );
        Ok(true)
    }
}

/// `cell` without the spaces round it, or the quotes that the parser leaves when a space precedes them.
pub fn trimmed(cell: &str) -> &str {
    let bare = cell.trim();
    let unquoted = bare.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| !cell.starts_with('"')).map_or(bare, str::trim)
}
