//! Writes a document as terminal text or as Markdown.

use std::io::{self, Write};

use super::table::Table;
use super::{BOLD, DIM, apply_style, text};

pub struct DocumentWriter<'o> {
    pub out: &'o mut dyn Write,
    pub is_markdown: bool,
}

impl DocumentWriter<'_> {
    /// Writes a heading. Level 1 is the title.
    pub fn write_heading(&mut self, level: usize, title: &str) -> io::Result<()> {
        let separator = if level > 1 { "\n" } else { "" };
        match (self.is_markdown, level) {
            (true, 1) => writeln!(self.out, "# {}", text::escape_markdown(title)),
            (true, _) => writeln!(
                self.out,
                "\n{} {}",
                "#".repeat(level),
                text::escape_markdown(title)
            ),
            (false, 2) => writeln!(
                self.out,
                "{separator}{}",
                apply_style(BOLD.underline(), text::sanitize_line(title))
            ),
            (false, _) => writeln!(
                self.out,
                "{separator}{}",
                apply_style(BOLD, text::sanitize_line(title))
            ),
        }
    }

    pub fn write_paragraph(&mut self, content: &str) -> io::Result<()> {
        if self.is_markdown {
            return writeln!(self.out, "\n{}", text::escape_markdown(content));
        }
        text::wrap_text(&text::sanitize_line(content), super::get_terminal_width())
            .iter()
            .try_for_each(|line| writeln!(self.out, "{line}"))
    }

    /// Writes a list item and the `location` of its evidence. `location` is never truncated, so
    /// that it can be opened.
    pub fn write_list_item(&mut self, content: &str, location: &str) -> io::Result<()> {
        if self.is_markdown {
            return writeln!(
                self.out,
                "\n- {}  \n  {}",
                text::escape_markdown(content),
                text::escape_markdown(location)
            );
        }
        writeln!(
            self.out,
            "  {}",
            text::truncate_line(
                &text::sanitize_line(content),
                super::get_terminal_width() - 2
            )
        )?;
        writeln!(
            self.out,
            "    {}",
            apply_style(DIM, text::sanitize_line(location))
        )
    }

    /// Writes a heading and its table, or nothing if `rows` is empty.
    pub fn write_table_section<const N: usize>(
        &mut self,
        title: &str,
        mut table: Table,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        if rows.into_iter().map(|row| table.add_row(row)).count() == 0 {
            return Ok(());
        }
        self.write_heading(2, title)?;
        self.write_table(&table)
    }

    pub fn write_table(&mut self, table: &Table) -> io::Result<()> {
        if self.is_markdown {
            table.write_markdown(self.out)
        } else {
            table.write_text(self.out)
        }
    }
}
