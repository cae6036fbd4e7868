//! Images, documents and audio.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::UnsupportedFeatureError;
use crate::json::{EscapedText, Json};

#[derive(Debug)]
pub struct Media<'a> {
    /// The MIME type, such as `image/png`. For a URL it may be inferred.
    pub mime: Cow<'a, str>,
    pub source: MediaSource<'a>,
    pub name: EscapedText<'a>,
}

#[derive(Debug)]
pub enum MediaSource<'a> {
    Base64(EscapedText<'a>),
    Url(EscapedText<'a>),
}

impl<'a> Media<'a> {
    /// Parses `url`, which may be a `data:` URL. `default_mime` applies if the URL does not imply a
    /// type.
    pub fn from_url(url: Json<'a>, default_mime: &'static str, name: EscapedText<'a>) -> Self {
        let inline = url
            .as_raw_str()
            .strip_prefix("data:")
            .and_then(|rest| rest.split_once(";base64,"));
        let Some((mime, data)) = inline else {
            let path = url
                .as_raw_str()
                .split('?')
                .next()
                .unwrap_or_default()
                .to_ascii_lowercase();
            let extensions = [
                (".png", "image/png"),
                (".gif", "image/gif"),
                (".webp", "image/webp"),
            ];
            let mime = extensions
                .into_iter()
                .find(|(extension, _)| path.ends_with(extension))
                .map_or(default_mime, |(_, mime)| mime);
            return Self {
                mime: mime.into(),
                source: MediaSource::Url(url.as_text()),
                name,
            };
        };
        Self {
            mime: EscapedText::from_escaped(mime).into_unescaped(),
            source: MediaSource::Base64(EscapedText::from_escaped(data)),
            name,
        }
    }

    /// Parses a document given as a `data:` URL or as plain base64.
    pub fn from_file_data(data: Json<'a>, name: Json<'a>) -> Self {
        let media = Self::from_url(data, "application/pdf", name.as_text());
        if let MediaSource::Url(data) = media.source {
            Self {
                source: MediaSource::Base64(data),
                ..media
            }
        } else {
            media
        }
    }

    /// Returns the content of an inline text file, or `None` for any other file.
    pub fn decode_text_file(&self) -> Option<EscapedText<'static>> {
        let MediaSource::Base64(data) = &self.source else {
            return None;
        };
        if !self.mime.starts_with("text/") && self.mime != "application/json" {
            return None;
        }
        let bytes = STANDARD_NO_PAD
            .decode(data.unescape().trim_end_matches('='))
            .ok()?;
        Some(EscapedText::new(&String::from_utf8_lossy(&bytes)))
    }

    pub fn to_url(&self) -> EscapedText<'_> {
        match &self.source {
            MediaSource::Url(url) => url.as_borrowed(),
            MediaSource::Base64(data) => EscapedText::join(
                [
                    EscapedText::new(&format!("data:{};base64,", self.mime)),
                    data.as_borrowed(),
                ],
                "",
            ),
        }
    }

    pub fn is_image(&self) -> bool {
        self.mime.starts_with("image/")
    }

    pub fn is_pdf(&self) -> bool {
        self.mime == "application/pdf"
    }

    pub fn get_file_name(&self) -> EscapedText<'_> {
        if self.name.is_empty() {
            EscapedText::new("document.pdf")
        } else {
            self.name.as_borrowed()
        }
    }

    pub fn to_unsupported_error(&self) -> UnsupportedFeatureError {
        UnsupportedFeatureError::with_name("the MIME type", &self.mime)
    }
}
