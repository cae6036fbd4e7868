//! Tables that fit the terminal's width. Text columns are truncated; numeric columns never are.

use std::io::{self, Write};

use comfy_table::{CellAlignment, presets};
use unicode_width::UnicodeWidthStr;

use super::{BOLD, DIM, apply_style, text};

const COLUMN_GAP: usize = 2;
const MIN_TEXT_WIDTH: usize = 6;

#[derive(Clone, Copy)]
pub enum ColumnSpec<'a> {
    Text(&'a str),
    Numeric(&'a str),
}

pub struct Table<'a> {
    columns: Vec<ColumnSpec<'a>>,
    /// The first row is the header.
    rows: Vec<Vec<String>>,
    has_total: bool,
}

impl<'a> Table<'a> {
    pub fn new(columns: impl IntoIterator<Item = ColumnSpec<'a>>) -> Self {
        let columns: Vec<_> = columns.into_iter().collect();
        let titles = columns
            .iter()
            .map(|&(ColumnSpec::Text(title) | ColumnSpec::Numeric(title))| title.to_owned());
        Self {
            rows: vec![titles.collect()],
            columns,
            has_total: false,
        }
    }

    pub fn add_row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(
            cells
                .into_iter()
                .map(|cell| text::sanitize_line(cell.as_ref()))
                .collect(),
        );
    }

    /// Adds the last row, which is printed in bold.
    pub fn add_total_row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.add_row(cells);
        self.has_total = true;
    }

    fn measure_columns(&self) -> Vec<usize> {
        let max_width = |index| {
            self.rows
                .iter()
                .filter_map(|row| row.get(index))
                .map(|cell: &String| cell.width())
                .max()
        };
        (0..self.columns.len())
            .map(|index| max_width(index).unwrap_or(0))
            .collect()
    }

    /// Returns the table's width in terminal columns, without truncation.
    pub fn measure_width(&self) -> usize {
        self.measure_columns()
            .iter()
            .map(|width| width + COLUMN_GAP)
            .sum::<usize>()
            - COLUMN_GAP
    }

    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        let delimiter_row = self.columns.iter().map(|column| {
            if matches!(column, ColumnSpec::Numeric(_)) {
                "--:"
            } else {
                "---"
            }
        });
        let mut rows: Vec<Vec<_>> = self
            .rows
            .iter()
            .map(|row| row.iter().map(|cell| text::escape_markdown(cell)).collect())
            .collect();
        rows.insert(1, delimiter_row.map(String::from).collect());
        writeln!(out)?;
        rows.iter()
            .try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut widths = self.measure_columns();
        for _ in super::get_terminal_width()..self.measure_width() {
            let texts = widths
                .iter_mut()
                .zip(&self.columns)
                .filter(|(_, column)| matches!(column, ColumnSpec::Text(_)));
            match texts.map(|(width, _)| width).max() {
                Some(max_width) if *max_width > MIN_TEXT_WIDTH => *max_width -= 1,
                _ => break,
            }
        }
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        for row in &self.rows {
            table.add_row(
                row.iter()
                    .zip(&widths)
                    .map(|(cell, &width)| text::truncate_line(cell, width)),
            );
        }
        for (column, kind) in table.column_iter_mut().zip(&self.columns) {
            column.set_padding((0, COLUMN_GAP as u16));
            if let ColumnSpec::Numeric(_) = kind {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        for (index, line) in table.lines().enumerate() {
            match line.trim_end() {
                titles if index == 0 => writeln!(out, "{}", apply_style(DIM, titles))?,
                total if self.has_total && index + 1 == self.rows.len() => {
                    writeln!(out, "{}", apply_style(BOLD, total))?
                }
                line => writeln!(out, "{line}")?,
            }
        }
        Ok(())
    }
}
