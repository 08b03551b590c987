//! Reads a file twice: to check every row, and then to write them.

use std::rc::Rc;

use super::csv::Sheet;
use super::guess::Leanings;
use super::json::Splitter;
use super::scalar::Type;
use super::{BOM, Emit, Format, Layout, key_of};
use crate::bail;
use crate::model::parse::Input;
use crate::model::value::{Owned, Value};
use crate::model::{Result, key};
use crate::transfer::archive::MAGIC;
use crate::transfer::{Phase, Port, Progress, ask};

/// What is held back to find the format and the header in.
const HEAD_BYTES: usize = 1 << 20;
/// A row has its columns' names, so a little text can make many bytes.
const SLICE_BYTES: usize = 16 << 10;
const PART_BYTES: usize = 2 << 20;
const SAMPLE_ROWS: i32 = 20;

enum Parser {
    Csv(Box<Sheet>),
    Json(Splitter),
}

pub struct Reader {
    port: Rc<dyn Port>,
    table: String,
    layout: Layout,
    format: Option<Format>,
    /// `None` once this reading is past it.
    head: Option<Vec<u8>>,
    parser: Option<Parser>,
    /// Packed rows that are still to be written.
    part: Vec<u8>,
    written: u64,
}

impl Reader {
    pub async fn start(port: Rc<dyn Port>, table: &str, options: Input<'_>) -> Result<Self> {
        let options =
            options.options(&["format", "types", "decimalMark", "dateOrder", "onProgress", "signal"])?;
        let types = |types: Input<'_>| {
            types.entries()?.map(|(name, kind)| Ok((name.to_owned(), kind.choice(&Type::NAMES)?))).collect()
        };
        let leanings = Leanings {
            has_decimal_comma: options
                .parse("decimalMark", |mark| mark.choice(&[(".", false), (",", true)]))?,
            is_day_first: options
                .parse("dateOrder", |order| order.choice(&[("dayFirst", true), ("monthFirst", false)]))?,
        };
        let (format, types) = (
            options.parse("format", |format| format.choice(&Format::NAMES))?,
            options.parse("types", types)?,
        );
        let mut layout = Layout {
            key: key_of(&port, table).await?,
            types: types.unwrap_or_default(),
            seen: Default::default(),
            leanings,
        };
        let sample = Owned::object([("limit", Value::Int32(SAMPLE_ROWS).into())]);
        // A token may be for writing only.
        ask(&port, "query", [Owned::text(table), sample])
            .await
            .iter()
            .for_each(|(rows, _)| layout.learn_from(rows));
        Ok(Self {
            port,
            table: table.to_owned(),
            layout,
            format,
            head: Some(Vec::new()),
            parser: None,
            part: Vec::new(),
            written: 0,
        })
    }

    pub async fn feed(&mut self, chunk: &[u8], progress: &mut Progress) -> Result<()> {
        let Some(head) = &mut self.head else { return self.parse(chunk, progress).await };
        head.extend_from_slice(chunk);
        if head.len() >= HEAD_BYTES { self.leave_head(progress).await } else { Ok(()) }
    }

    async fn leave_head(&mut self, progress: &mut Progress) -> Result<()> {
        let Some(head) = self.head.take() else { return Ok(()) };
        let text = head.strip_prefix(BOM.as_bytes()).unwrap_or(&head);
        if self.parser.is_none() {
            self.parser = Some(match (self.format, text.trim_ascii_start().first()) {
                _ if text
                    .strip_prefix(MAGIC)
                    .is_some_and(|rest| rest.get(1).is_some_and(|byte| *byte < b'\t')) =>
                {
                    bail!(
                        InvalidFile,
                        "the file is an export or a backup of a whole database, not rows for a table"
                    )
                }
                (_, None) | (None, Some(b'[' | b'{')) | (Some(Format::Json | Format::JsonLines), _) => {
                    Parser::Json(Splitter::default())
                }
                _ => Parser::Csv(Sheet::new(text, &self.layout)?.into()),
            });
        }
        self.parse(text, progress).await
    }

    /// With no text, the file has ended.
    fn parse_slice(&mut self, text: Option<&[u8]>, progress: &mut Progress) -> Result<()> {
        let (layout, part) = (&self.layout, &mut self.part);
        let emit: &mut Emit<'_> = &mut |row| {
            progress.rows += 1;
            match progress.phase {
                Phase::Checking => key::check_row(&layout.key, &row)?,
                _ => part.extend_from_slice(&row.0),
            }
            Ok(())
        };
        match (&mut self.parser, text) {
            (Some(Parser::Csv(sheet)), Some(text)) => sheet.feed(text, layout, emit),
            (Some(Parser::Csv(sheet)), None) => sheet.end(layout, emit),
            (Some(Parser::Json(splitter)), Some(text)) => splitter.feed(text, layout, emit),
            (Some(Parser::Json(splitter)), None) => splitter.end(),
            (None, _) => Ok(()),
        }
    }

    async fn parse(&mut self, text: &[u8], progress: &mut Progress) -> Result<()> {
        for slice in text.chunks(SLICE_BYTES) {
            self.parse_slice(Some(slice), progress)
                .map_err(|error| error.after_items(self.written as usize))?;
            if self.part.len() >= PART_BYTES {
                self.write(progress).await?;
            }
        }
        Ok(())
    }

    async fn write(&mut self, progress: &Progress) -> Result<()> {
        let rows = Owned::array_of_encoded(&std::mem::take(&mut self.part));
        let written = std::mem::replace(&mut self.written, progress.rows) as usize;
        ask(&self.port, "putMany", [Owned::text(&self.table), rows])
            .await
            .map(drop)
            .map_err(|error| error.after_items(written))
    }

    /// Gives the table's name once the rows are written.
    pub async fn end(&mut self, progress: &mut Progress) -> Result<Option<String>> {
        self.leave_head(progress).await?;
        self.parse_slice(None, progress)?;
        if progress.phase == Phase::Checking {
            (self.head, *progress) =
                (Some(Vec::new()), Progress { phase: Phase::Writing, ..Progress::default() });
            return Ok(None);
        }
        self.write(progress).await.map(|()| Some(self.table.clone()))
    }
}
