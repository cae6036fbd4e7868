//! A value after the word for "password" in a language other than English.

use std::ops::Range;

use super::next_line::{NextLineValue, report_next_line};
use crate::redact::bytes::{
    get_byte, get_window, is_any_of, is_line_end, is_quote, skip_any_prefix, skip_blanks,
    skip_bytes_forward,
};
use crate::redact::literal::report_value;
use crate::redact::matcher::RedactionRule;
use crate::redact::name::CredentialNameKind;
use crate::redact::scan::ScanState;
use crate::redact::value::ValueSyntax;

/// The prefilter ignores the case of ASCII letters only, so other capitals have their own entries.
#[rustfmt::skip]
pub const RULES: &[RedactionRule] = &[RedactionRule::with_any_case(&[
    // Chinese, Japanese, Korean, Thai, Vietnamese, Indonesian, Hindi.
    "密码", "密碼", "口令", "密钥", "秘钥", "令牌", "パスワード", "비밀번호", "รหัสผ่าน", "mật khẩu", "kata sandi", "पासवर्ड",
    // Arabic, Persian, Hebrew, Turkish, Greek.
    "كلمة المرور", "كلمة السر", "رمز عبور", "סיסמ", "şifre", "Şifre", "parola", "κωδικός", "Κωδικός",
    // Russian, Ukrainian, Polish, Czech, Croatian, Hungarian, Finnish.
    "пароль", "Пароль", "ПАРОЛЬ", "hasło", "haslo", "heslo", "lozinka", "jelszó", "salasana",
    // Spanish, Portuguese, French.
    "contraseña", "contrasena", "senha", "palavra-passe", "mot de passe",
    // German, Dutch, Swedish, Norwegian, Danish.
    "passwort", "kennwort", "wachtwoord", "lösenord", "passord", "adgangskode",
], find_translated_password)];

/// Translations of "is".
#[rustfmt::skip]
pub const COPULAS: &[&str] = &[
    "ist", "lautet", "est", "es", "è", "é", "är", "er", "je", "jest", "это", "là", "adalah", "هي", "היא", "είναι",
];
/// Punctuation, and the particles of the languages that have no spaces.
const SEPARATORS: &[&str] = &[
    " ",
    ":",
    "：",
    "=",
    "**",
    "是",
    "改",
    "成",
    "了",
    "设置",
    "为",
    "為",
    "は",
    "는",
    "คือ",
    "—",
];
const MAX_SEPARATOR_COUNT: usize = 6;
/// Limits an inflection, as in `passordet`.
const MAX_SUFFIX_BYTES: usize = 4;
const MAX_WORD_BYTES: usize = 40;
const MAX_WORD_COUNT: usize = 6;

fn find_translated_password(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    if scan.is_in_finding(keyword.start) {
        return;
    }
    let is_ascii = text[keyword.end - 1].is_ascii();
    let suffix_limit = if is_ascii { MAX_SUFFIX_BYTES } else { 0 };
    let mut end = skip_bytes_forward(text, keyword.end, suffix_limit, |byte| {
        byte.is_ascii_lowercase()
    });
    if is_quote(get_byte(text, end)) && get_byte(text, end + 1) == b':' {
        end += 1;
    }
    if is_ascii && skip_any_prefix(text, end, SEPARATORS).is_none() {
        return;
    }
    let mut may_precede_value = true;
    for word_index in 0..=MAX_WORD_COUNT {
        let separator_ends =
            std::iter::successors(Some(end), |&index| skip_any_prefix(text, index, SEPARATORS));
        let start = skip_blanks(
            text,
            separator_ends
                .take(MAX_SEPARATOR_COUNT + 1)
                .last()
                .unwrap_or(end),
        );
        if is_line_end(get_byte(text, start)) {
            if may_precede_value && start > end {
                report_next_line(
                    scan,
                    start,
                    CredentialNameKind::Password,
                    NextLineValue::Word,
                );
            }
            return;
        }
        let has_colon = text[end..start].contains(&b':');
        // A number after other words is a count or an error code.
        let is_number = word_index > 0
            && get_byte(
                text,
                skip_bytes_forward(text, start, MAX_WORD_BYTES, |byte| byte.is_ascii_digit()),
            ) <= b' ';
        if (may_precede_value || has_colon)
            && !is_number
            && report_value(
                scan,
                start,
                CredentialNameKind::Password,
                ValueSyntax::Prose,
            )
        {
            return;
        }
        end = skip_bytes_forward(text, start, MAX_WORD_BYTES, |byte| {
            byte > b' ' && byte != b':'
        });
        let word = get_window(text, start, end - start);
        if has_colon
            || word
                .iter()
                .any(|&byte| is_quote(byte) || b".,;?(".contains(&byte))
        {
            return;
        }
        // These are copulas in Dutch, Finnish and Polish, and English words too.
        may_precede_value = is_any_of(word, COPULAS) || is_any_of(word, &["is", "on", "to"]);
    }
}
