//! Wraps reasoning signatures for a round trip through a client of another protocol.
//!
//! An envelope identifies the provider that issued the signature. That provider gets the signature
//! back, no other provider receives it, and the gateway stores nothing.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use xxhash_rust::xxh3::xxh3_64;

use crate::json::EscapedText;

const MAGIC: &str = "rowel1";
const ENCODED_MAGIC: &str = "cm93ZWwx";

/// The hash of a provider's base URL. Two API keys for one base URL accept each other's signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProviderId(pub u64);

impl ProviderId {
    /// Hashes `base_url`.
    pub fn from_base_url(base_url: &str) -> Self {
        Self(xxh3_64(base_url.as_bytes()))
    }
}

/// A reasoning signature with the provider that issued it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignatureEnvelope {
    /// The provider that issued the signature.
    pub provider_id: ProviderId,
    /// Whether `original` is encrypted reasoning instead of a signature.
    pub is_redacted: bool,
    /// The provider's signature. Empty if the provider does not sign reasoning.
    pub original: EscapedText<'static>,
    /// The reasoning text, for a client that keeps the envelope but drops the text. Empty
    /// otherwise.
    pub reasoning_text: EscapedText<'static>,
}

impl SignatureEnvelope {
    pub(crate) fn new(
        provider_id: ProviderId,
        original: EscapedText<'static>,
        is_redacted: bool,
    ) -> Self {
        Self {
            provider_id,
            is_redacted,
            original,
            reasoning_text: EscapedText::default(),
        }
    }

    /// Returns the provider's original signature, whether or not `signature` is an envelope.
    pub fn extract_signature(signature: &str) -> String {
        Self::decode(signature).map_or_else(
            || signature.to_owned(),
            |envelope| envelope.original.as_escaped().to_owned(),
        )
    }

    /// Returns whether `signature` is an encoded envelope.
    pub fn is_envelope(signature: &str) -> bool {
        signature.starts_with(ENCODED_MAGIC)
    }

    /// Encodes the envelope as base64, because Google's SDKs store a signature as bytes.
    pub fn encode(&self) -> String {
        STANDARD.encode(format!(
            "{MAGIC}{:016x}{}{}\0{}",
            self.provider_id.0,
            u8::from(self.is_redacted),
            self.original.unescape(),
            self.reasoning_text.unescape()
        ))
    }

    /// Decodes an envelope, or returns `None` for any other string. An SDK may have changed the
    /// base64 alphabet and padding.
    pub fn decode(signature: &str) -> Option<Self> {
        let standard = Self::is_envelope(signature).then(|| {
            signature
                .trim_end_matches('=')
                .replace('-', "+")
                .replace('_', "/")
                .replace('\\', "")
        })?;
        let payload = String::from_utf8(STANDARD_NO_PAD.decode(standard).ok()?).ok()?;
        let (provider_id, rest) = payload.strip_prefix(MAGIC)?.split_at_checked(16)?;
        let (flag, rest) = rest.split_at_checked(1)?;
        let (original, reasoning_text) = rest.split_once('\0')?;
        Some(Self {
            provider_id: ProviderId(u64::from_str_radix(provider_id, 16).ok()?),
            is_redacted: flag == "1",
            original: EscapedText::new(original),
            reasoning_text: EscapedText::new(reasoning_text),
        })
    }
}
