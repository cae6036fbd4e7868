//! A minimal HTTP/1.1 message reader.

use std::io::{self, BufRead, Read};

/// HTTP headers, with lowercase names.
#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<(String, String)>);

impl Headers {
    /// Returns the first value of the header `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(header_name, _)| header_name == name)
            .map(|(_, value)| value.as_str())
    }

    /// Replaces the header `name`.
    pub fn set(&mut self, name: &str, value: &str) {
        self.remove(name);
        self.0.push((name.into(), value.into()));
    }

    /// Removes the header `name`.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(header_name, _)| header_name != name);
    }

    /// Serializes the headers, including the terminating blank line.
    pub(super) fn to_header_block(&self) -> String {
        self.0
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect::<String>()
            + "\r\n"
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match reader.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().into()),
    }
}

/// Returns the second token of the start line, which is a request's path or a response's status,
/// and the headers.
pub fn read_head(reader: &mut impl BufRead) -> io::Result<(String, Headers)> {
    let second_token = read_line(reader)?
        .split(' ')
        .nth(1)
        .unwrap_or_default()
        .to_owned();
    let mut headers = Headers::default();
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        headers.0.push((name.to_lowercase(), value.trim().into()));
    }
    Ok((second_token, headers))
}

/// Appends the next chunk, or a whole unchunked body, to `body`. Returns true if more chunks
/// follow.
pub fn read_body_chunk(
    reader: &mut impl BufRead,
    headers: &Headers,
    body: &mut Vec<u8>,
) -> io::Result<bool> {
    let is_chunked = headers.get("transfer-encoding") == Some("chunked");
    let size = match is_chunked {
        true => u64::from_str_radix(&read_line(reader)?, 16),
        false => headers.get("content-length").unwrap_or("0").parse(),
    };
    let size = size.map_err(io::Error::other)?;
    if reader.take(size).read_to_end(body)? as u64 != size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if is_chunked {
        read_line(reader)?;
    }
    Ok(is_chunked && size > 0)
}
