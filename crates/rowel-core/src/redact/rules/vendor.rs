//! Tokens that start with a vendor's prefix.

use std::ops::Range;

use crate::redact::bytes::{
    contains_text, get_previous_byte, get_window, is_base64_byte, is_base64url_byte,
    skip_bytes_backward, skip_bytes_forward,
};
use crate::redact::entropy::{has_mixed_case, has_random_segment, is_random, is_uuid};
use crate::redact::literal::MAX_CLASSIFIED_BYTES;
use crate::redact::matcher::RedactionRule;
use crate::redact::scan::{EvidenceKind, ScanState};

const MIN_RANDOM_SEGMENT_LENGTH: usize = 16;

/// The characters after the prefix.
#[derive(Clone, Copy, PartialEq)]
enum Alphabet {
    Hex,
    UpperCase,
    Alphanumeric,
    Base64,
    Base64Url,
    /// Segments of [`Self::Base64Url`], separated by periods.
    Dotted,
}

/// The prefixes, grouped by the alphabet and the minimum length of what follows them.
#[rustfmt::skip]
pub const RULES: &[RedactionRule] = &[
    RedactionRule::with_exact_case(&[
        // Model providers: OpenAI, Anthropic and compatible APIs, xAI, NVIDIA, Perplexity, Cerebras, Tavily,
        // Together, LangSmith, Pinecone, Jina, Weights & Biases.
        "sk-", "xai-", "nvapi-", "pplx-", "csk-", "tvly-", "tgp_v1_", "lsv2_", "pcsk_", "jina_", "wandb_v1_",
        // Code hosts and registries: GitHub, Docker, PyPI, Sourcegraph, Buildkite, CircleCI.
        "github_pat_", "dckr_pat_", "dckr_oat_", "pypi-", "sgp_", "bkua_", "CCIPAT_",
        // Slack, Google, Tailscale, Supabase, Grafana, Figma, Postman, Brevo, Square, Fly.io, Heroku.
        "xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xoxo-", "xoxc-", "xapp-", "GOCSPX-", "tskey-",
        "sb_secret_", "sbp_", "glsa_", "figd_", "PMAK-", "xkeysib-", "xsmtpsib-", "sq0atp-", "sq0csp-", "fo1_", "HRKU-",
        // OpenShift, Duffel, Frame.io, Scalingo, Flutterwave, Adobe, Defined Networking, Trigger.dev.
        "sha256~", "duffel_live_", "duffel_test_", "fio-u-", "tk-us-", "FLWSECK", "p8e-", "dnkey-", "tr_prod_", "tr_dev_",
        // HubSpot, Mercado Pago.
        "pat-na1-", "pat-na2-", "pat-eu1-", "APP_USR-",
    ], |scan, prefix| find_token(scan, prefix, Alphabet::Base64Url, 20)),
    RedactionRule::with_exact_case(&[
        // GitHub, Groq, Hugging Face, Replicate, npm, Linear, Notion, Netlify, Neon, Render, Prefect, PostHog.
        "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "gsk_", "hf_", "api_org_", "r8_", "npm_", "lin_api_", "lin_oauth_",
        "ntn_", "nfp_", "napi_", "rnd_", "pnu_", "phx_",
        // Vercel, RunPod, Apify, E2B, Fireworks, SonarQube, ReadMe, Clojars, New Relic, Bitbucket, Alibaba, Tencent.
        "vcp_", "vck_", "rpa_", "apify_api_", "e2b_", "fw_", "squ_", "sqp_", "sqa_", "rdme_", "CLOJARS_", "NRAK-",
        "NRII-", "ATBB", "LTAI", "AKID", "GR1348941",
        // Shopify, Shippo, DigitalOcean, Sentry, RubyGems, age.
        "shpat_", "shpca_", "shppa_", "shpss_", "shippo_live_", "shippo_test_", "dop_v1_", "doo_v1_", "dor_v1_",
        "sntryu_", "rubygems_", "AGE-SECRET-KEY-1",
    ], |scan, prefix| find_token(scan, prefix, Alphabet::Alphanumeric, 20)),
    // Modal, Lichess, Iconfinder. Before a lower-case hash, these are part of a file name.
    RedactionRule::with_exact_case(&["ak-", "as-", "lip_", "ico-"], |scan, prefix| {
        if has_mixed_case(get_window(scan.text, prefix.end, 20)) {
            find_token(scan, prefix, Alphabet::Alphanumeric, 20);
        }
    }),
    // Stripe, and the services that copy its prefixes.
    RedactionRule::with_exact_case(
        &["sk_live_", "sk_test_", "sk_prod_", "rk_live_", "rk_test_", "rk_prod_", "pk_live_", "pk_test_"],
        |scan, prefix| find_token(scan, prefix, Alphabet::Alphanumeric, 16),
    ),
    // Prefixes that also start words and identifiers: ElevenLabs, Notion, Artifactory, EasyPost, NuGet.
    RedactionRule::with_exact_case(
        &["sk_", "secret_", "AKCp", "cmVmdGtu", "EZAK", "EZTK", "oy2"],
        |scan, prefix| find_token(scan, prefix, Alphabet::Alphanumeric, 40),
    ),
    // rowel, Databricks, Mailgun, Pulumi, Firecrawl.
    RedactionRule::with_exact_case(
        &["rowel-", "dapi", "key-", "pul-", "fc-"],
        |scan, prefix| find_token(scan, prefix, Alphabet::Hex, 32),
    ),
    // AWS access key ids.
    RedactionRule::with_exact_case(&["AKIA", "ASIA", "ABIA"], |scan, prefix| find_token(scan, prefix, Alphabet::UpperCase, 16)),
    // Google API keys and refresh tokens, Atlassian, Contentful, Yandex.
    RedactionRule::with_exact_case(
        &["AIza", "1//0", "ATATT", "ATCTT", "CFPAT-", "AQ.Ab8", "AQVN", "y0_"],
        |scan, prefix| find_token(scan, prefix, Alphabet::Base64Url, 30),
    ),
    RedactionRule::with_exact_case(&[
        // GitLab.
        "glpat-", "glptt-", "glrt-", "gldt-", "glft-", "glcbt-", "glimt-", "gloas-", "glsoat-", "glagent-", "glffct-",
        // Google, SendGrid, Vault, Doppler, Dynatrace, PlanetScale, Mapbox, Typeform, Slack.
        "ya29.", "SG.", "hvs.", "hvb.", "hvr.", "dp.pt.", "dp.st.", "dp.sa.", "dp.ct.", "dt0c01.", "pscale_tkn_",
        "pscale_pw_", "pscale_oauth_", "sk.eyJ", "tfp_", "xoxe.",
    ], |scan, prefix| find_token(scan, prefix, Alphabet::Dotted, 20)),
    RedactionRule::with_exact_case(&[
        // Stripe and Svix, 1Password, Sentry, Grafana, Fly.io, Bedrock, Slack.
        "whsec_", "ops_eyJ", "sntrys_", "glc_", "eyJrIjoi", "fm2_", "fm1r_", "fm1a_", "ABSK", "bedrock-api-key-", "xoxd-",
        // The Base64 encoding of the header of a PKCS #8, RSA, EC or OpenSSH private key.
        "LS0tLS1CRUdJTiBQUklWQVRF", "LS0tLS1CRUdJTiBSU0EgUFJJ", "LS0tLS1CRUdJTiBFQyBQUklW", "LS0tLS1CRUdJTiBPUEVOU1NI",
    ], |scan, prefix| find_token(scan, prefix, Alphabet::Base64, 24)),
    RedactionRule::with_exact_case(&["access_token$production$", "access_token$sandbox$"], find_braintree_token),
    RedactionRule::with_exact_case(&["A3-"], find_1password_secret_key),
    RedactionRule::with_exact_case(&["eyJ"], find_jwt),
];

impl Alphabet {
    fn contains(self, byte: u8) -> bool {
        match self {
            Self::Hex | Self::UpperCase | Self::Alphanumeric => byte.is_ascii_alphanumeric(),
            Self::Base64 => is_base64_byte(byte) || matches!(byte, b'_' | b'%'),
            Self::Base64Url => is_base64url_byte(byte) || byte == b'=',
            Self::Dotted => is_base64url_byte(byte) || byte == b'.',
        }
    }

    fn is_generated(self, body: &[u8]) -> bool {
        const UUID_LENGTH: usize = 36;
        match self {
            Self::Hex => body.iter().all(u8::is_ascii_hexdigit) && is_random(body),
            Self::UpperCase => {
                body.len() == 16
                    && !body.iter().any(u8::is_ascii_lowercase)
                    && !contains_text(body, "XXXX")
            }
            _ => {
                has_random_segment(body, MIN_RANDOM_SEGMENT_LENGTH)
                    || has_mixed_case(body) && is_random(body)
                    || body.len() <= "lf-".len() + UUID_LENGTH
                        && body
                            .last_chunk::<UUID_LENGTH>()
                            .is_some_and(|tail| is_uuid(tail))
            }
        }
    }
}

/// Returns true if a token may start at `index`: not inside a word, another token or long Base64url
/// data.
fn is_token_start(scan: &ScanState, index: usize) -> bool {
    const MIN_BLOB_LENGTH: usize = 64;
    let is_in_blob = || {
        index - skip_bytes_backward(scan.text, index, MIN_BLOB_LENGTH, is_base64url_byte)
            == MIN_BLOB_LENGTH
    };
    !get_previous_byte(scan.text, index).is_ascii_alphanumeric()
        && !scan.is_in_format_finding(index)
        && !is_in_blob()
}

fn find_token(scan: &mut ScanState, prefix: Range<usize>, alphabet: Alphabet, min_length: usize) {
    let text = scan.text;
    // As in `cache-key-<hash>`.
    let is_in_name =
        alphabet == Alphabet::Hex && matches!(get_previous_byte(text, prefix.start), b'-' | b'_');
    if is_in_name || !is_token_start(scan, prefix.start) {
        return;
    }
    let body = &text[prefix.end
        ..skip_bytes_forward(text, prefix.end, MAX_CLASSIFIED_BYTES, |byte| {
            alphabet.contains(byte)
        })];
    if body.len() >= min_length && alphabet.is_generated(body) && !body.ends_with(b"EXAMPLE") {
        let end = skip_bytes_forward(text, prefix.end, usize::MAX, |byte| alphabet.contains(byte));
        scan.add_finding(
            prefix.start..end - usize::from(text[end - 1] == b'.'),
            EvidenceKind::Format,
        );
    }
}

/// Finds a Braintree access token: the prefix, a merchant id, `$` and the secret.
fn find_braintree_token(scan: &mut ScanState, prefix: Range<usize>) {
    let is_token_byte = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'$';
    let end = skip_bytes_forward(scan.text, prefix.end, MAX_CLASSIFIED_BYTES, is_token_byte);
    if has_random_segment(&scan.text[prefix.end..end], MIN_RANDOM_SEGMENT_LENGTH) {
        scan.add_finding(prefix.start..end, EvidenceKind::Format);
    }
}

/// Finds the Secret Key of a 1Password account by the lengths of its groups.
fn find_1password_secret_key(scan: &mut ScanState, prefix: Range<usize>) {
    const GROUP_LENGTHS: [&[usize]; 2] = [&[6, 6, 5, 5, 5, 5], &[6, 11, 5, 5, 5]];
    let is_key_byte = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'-';
    let end = skip_bytes_forward(scan.text, prefix.end, MAX_CLASSIFIED_BYTES, is_key_byte);
    let body = &scan.text[prefix.end..end];
    let has_groups = |lengths: &[usize]| {
        body.split(|&byte| byte == b'-')
            .map(<[u8]>::len)
            .eq(lengths.iter().copied())
    };
    if GROUP_LENGTHS.into_iter().any(has_groups)
        && !contains_text(body, "XXXX")
        && is_token_start(scan, prefix.start)
    {
        scan.add_finding(prefix.start..end, EvidenceKind::Format);
    }
}

/// Finds a JSON Web Token: a Base64 JSON object and at least two more segments.
fn find_jwt(scan: &mut ScanState, prefix: Range<usize>) {
    const MIN_TOKEN_LENGTH: usize = 24;
    let text = scan.text;

    if !is_token_start(scan, prefix.start) {
        return;
    }
    let header_end = skip_bytes_forward(text, prefix.end, usize::MAX, is_base64url_byte);
    if text.get(header_end) != Some(&b'.') || header_end - prefix.end < "hbGciOiJ".len() {
        return;
    }
    let payload_end = skip_bytes_forward(text, header_end + 1, usize::MAX, is_base64url_byte);
    // A token that is cut off has no signature.
    let has_payload =
        text.get(payload_end) == Some(&b'.') || text[header_end + 1..].starts_with(b"eyJ");
    if has_payload && payload_end - prefix.start >= MIN_TOKEN_LENGTH {
        let end = skip_bytes_forward(text, payload_end, usize::MAX, |byte| {
            Alphabet::Dotted.contains(byte)
        });
        scan.add_finding(
            prefix.start..end - usize::from(text[end - 1] == b'.'),
            EvidenceKind::Format,
        );
    }
}
