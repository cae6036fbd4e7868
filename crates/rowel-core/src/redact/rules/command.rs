//! Passwords in the short options, positional arguments and standard input of common programs.
//!
//! Long options such as `--password` are names, which [`super::assignment`] handles.

use std::ops::Range;

use super::cookie::report_cookies;
use super::url::find_oracle_password;
use crate::redact::bytes::{
    contains_text, get_byte, get_previous_byte, get_previous_word, get_window, is_any_of,
    is_base64url_byte, is_blank, is_quote, skip_blanks, skip_bytes_backward, skip_bytes_forward,
};
use crate::redact::entropy::is_random;
use crate::redact::literal::{MAX_CLASSIFIED_BYTES, report_password, report_range, report_value};
use crate::redact::matcher::RedactionRule;
use crate::redact::name::CredentialNameKind;
use crate::redact::scan::ScanState;
use crate::redact::value::{ValueSyntax, is_location};

/// How a program takes a credential.
#[derive(Clone, Copy)]
enum CredentialParameter {
    /// `-p PASSWORD` or `-pPASSWORD`.
    Password(&'static str),
    /// `-pPASSWORD` only: after `-p ` the program prompts.
    AttachedPassword(&'static str),
    /// `-k PASSWORD` only: the program has long options with one dash.
    SeparatePassword(&'static str),
    /// `-u USER:PASSWORD`, with the given separator.
    UserAndPassword(&'static str, u8),
    /// `-b NAME=VALUE`.
    Cookies(&'static str),
    /// `-c COMMUNITY`, unless it is a default such as `public`.
    Community(&'static str),
    /// `USER/PASSWORD@HOST`.
    OracleLogin,
    /// The last argument, if it looks like a password.
    LastArgument,
    /// Any argument that is random, or is quoted and looks like a password.
    AnyArgument,
    /// Any argument that looks like a password and is neither a Windows option nor a network path.
    UnprefixedArgument,
}

use CredentialParameter::{
    AnyArgument, AttachedPassword, Community, Cookies, LastArgument, OracleLogin, Password,
    SeparatePassword, UnprefixedArgument, UserAndPassword,
};

const CURL_PARAMETERS: &[CredentialParameter] = &[
    UserAndPassword("-u", b':'),
    UserAndPassword("-U", b':'),
    UserAndPassword("--user", b':'),
    UserAndPassword("--proxy-user", b':'),
    Cookies("-b"),
    Cookies("--cookie"),
];

#[rustfmt::skip]
pub const RULES: &[RedactionRule] = &[
    RedactionRule::with_exact_case(&["curl"], |scan, name| find_arguments(scan, name, CURL_PARAMETERS)),
    RedactionRule::with_exact_case(&["http ", "https ", "xh "], |scan, name| {
        find_arguments(scan, name, &[UserAndPassword("-a", b':'), UserAndPassword("--auth", b':')]);
    }),
    RedactionRule::with_exact_case(&["mysql", "mariadb", "7z ", "7za", "rar ", "unrar"], |scan, name| {
        find_arguments(scan, name, &[AttachedPassword("-p")]);
    }),
    RedactionRule::with_exact_case(&["mongo", "sshpass", "twine", "cqlsh", "cypher-shell"], |scan, name| find_arguments(scan, name, &[Password("-p")])),
    RedactionRule::with_exact_case(&["xfreerdp", "wlfreerdp"], |scan, name| find_arguments(scan, name, &[AttachedPassword("/p:")])),
    RedactionRule::with_exact_case(&["snmpwalk", "snmpget", "snmpset", "snmpbulk"], |scan, name| {
        find_arguments(scan, name, &[Community("-c"), Password("-A"), Password("-X")]);
    }),
    RedactionRule::with_exact_case(&["nuget push"], |scan, name| find_arguments(scan, name, &[SeparatePassword("-k")])),
    RedactionRule::with_exact_case(&["-cli AUTH ", "-cli auth ", "> AUTH "], |scan, keyword| {
        report_value(scan, keyword.end, CredentialNameKind::Password, ValueSyntax::Prose);
    }),
    RedactionRule::with_exact_case(&["login"], find_login_arguments),
    RedactionRule::with_exact_case(&["redis-cli", "valkey-cli", "redis-benchmark"], |scan, name| find_arguments(scan, name, &[Password("-a")])),
    RedactionRule::with_exact_case(&["sqlcmd", "bcp", "osql", "isql", "mosquitto_", "ipmitool", "zip", "unzip"], |scan, name| {
        find_arguments(scan, name, &[Password("-P")]);
    }),
    RedactionRule::with_exact_case(&["ldap", "add-generic-password", "add-internet-password"], |scan, name| find_arguments(scan, name, &[Password("-w")])),
    RedactionRule::with_exact_case(&["ssh-keygen"], |scan, name| find_arguments(scan, name, &[Password("-N"), Password("-P")])),
    RedactionRule::with_exact_case(&["openssl"], |scan, name| find_arguments(scan, name, &[SeparatePassword("-k"), SeparatePassword("-K")])),
    RedactionRule::with_exact_case(&["gh secret"], |scan, name| find_arguments(scan, name, &[Password("-b"), Password("--body")])),
    RedactionRule::with_exact_case(&["smbclient", "rpcclient"], |scan, name| find_arguments(scan, name, &[UserAndPassword("-U", b'%')])),
    RedactionRule::with_exact_case(&["lftp"], |scan, name| find_arguments(scan, name, &[UserAndPassword("-u", b',')])),
    RedactionRule::with_exact_case(&["sqlplus", "expdp", "impdp"], |scan, name| find_arguments(scan, name, &[OracleLogin])),
    RedactionRule::with_exact_case(&["htpasswd -", "rabbitmqctl add_user", "rabbitmqctl change_password", "mc alias set", "wpa_passphrase"], |scan, name| {
        find_arguments(scan, name, &[LastArgument]);
    }),
    RedactionRule::with_exact_case(&["net use "], |scan, name| find_arguments(scan, name, &[UnprefixedArgument])),
    RedactionRule::with_exact_case(&["net user"], |scan, name| find_arguments(scan, name, &[AnyArgument])),
    RedactionRule::with_any_case(&["ConvertTo-SecureString"], |scan, name| find_arguments(scan, name, &[AnyArgument])),
    RedactionRule::with_exact_case(&["pass:"], find_openssl_password),
    RedactionRule::with_exact_case(
        &["--password-stdin", "--with-token", "--with-api-key", "sudo -S", "chpasswd", "passwd --stdin", "secret set", "secret put", "secret create", "vercel env add"],
        find_standard_input,
    ),
];

const MAX_COMMAND_BYTES: usize = 4096;
/// Once the command lines examined exceed this multiple of the text, only their first bytes are
/// examined.
const MAX_COMMAND_OVERLAP: usize = 4;
const MAX_OVERLAPPING_COMMAND_BYTES: usize = 128;
const MAX_PROGRAM_NAME_BYTES: usize = 24;
const MAX_PIPELINE_BYTES: usize = 400;

/// Yields the words of the shell command from `start`, with their quotes.
fn split_arguments(text: &[u8], start: usize) -> impl Iterator<Item = Range<usize>> {
    let mut index = start;
    std::iter::from_fn(move || {
        index = skip_blanks(text, index);
        while let [b'\\' | b'^' | b'`', b'\n', ..] | [b'\\' | b'^' | b'`', b'\r', b'\n', ..] =
            get_window(text, index, 3)
        {
            index = skip_blanks(
                text,
                skip_bytes_forward(text, index + 1, "\r\n".len(), |byte| {
                    matches!(byte, b'\r' | b'\n')
                }),
            );
        }
        let word_start = index;
        loop {
            match get_byte(text, index) {
                ..=b' ' | b'`' => break,
                b';' | b'|' | b'&' if index == word_start || get_byte(text, index + 1) <= b' ' => {
                    break;
                }
                b'&' if get_byte(text, index + 1) == b'&' => break,
                b'"' | b'\''
                    if index > word_start && closes_enclosing_string(text, word_start, index) =>
                {
                    break;
                }
                quote @ (b'"' | b'\'') => match memchr::memchr(quote, &text[index + 1..]) {
                    Some(length) => index += length + 2,
                    None => break,
                },
                _ => index += 1,
            }
        }
        (index > word_start).then_some(word_start..index)
    })
}

/// Returns true if the quote at `index`, inside the word at `word_start`, ends a string that holds
/// the command.
fn closes_enclosing_string(text: &[u8], word_start: usize, index: usize) -> bool {
    let may_start_value =
        index - word_start == "-p".len() || matches!(text[index - 1], b'=' | b':');
    !may_start_value
        || matches!(
            get_byte(text, index + 1),
            0..=b' ' | b',' | b')' | b']' | b'}' | b';'
        )
}

fn strip_quotes(text: &[u8], range: Range<usize>) -> Range<usize> {
    match &text[range.clone()] {
        [first, .., last] if is_quote(*first) && first == last => range.start + 1..range.end - 1,
        _ => range,
    }
}

/// Examines the arguments of the program whose name starts with the text at `name`.
fn find_arguments(scan: &mut ScanState, name: Range<usize>, parameters: &[CredentialParameter]) {
    let text = scan.text;
    let name_end = skip_bytes_forward(text, name.end - 1, MAX_PROGRAM_NAME_BYTES, |byte| {
        is_base64url_byte(byte) || byte == b'.'
    });
    if is_base64url_byte(get_previous_byte(text, name.start)) || !is_blank(get_byte(text, name_end))
    {
        return;
    }
    // `/usr/bin/mysql` is the program, and `/var/lib/mysql` is a directory.
    if text[..name.start].ends_with(b"/lib/") {
        return;
    }
    let is_over_budget =
        scan.command_byte_count > MAX_COMMAND_OVERLAP * (name_end + MAX_COMMAND_BYTES);
    let limit = if is_over_budget {
        MAX_OVERLAPPING_COMMAND_BYTES
    } else {
        MAX_COMMAND_BYTES
    };
    let program = &text[name.start..name_end];
    // The next occurrence of the name continues the search.
    let arguments = split_arguments(get_window(text, 0, name_end + limit), name_end);
    let mut arguments = arguments
        .take_while(|argument| &text[argument.clone()] != program)
        .peekable();
    while let Some(argument) = arguments.next() {
        scan.command_byte_count += argument.len() + 1;
        let next = arguments.peek().cloned();
        for &parameter in parameters {
            // The arguments after the password of `sshpass` belong to another program.
            if report_argument(scan, parameter, argument.clone(), next.clone())
                && program == b"sshpass"
            {
                return;
            }
        }
        if program == b"sshpass" && text[argument.start] != b'-' {
            return;
        }
    }
}

/// Returns true if `argument` is the option of `parameter`.
fn report_argument(
    scan: &mut ScanState,
    parameter: CredentialParameter,
    argument: Range<usize>,
    next: Option<Range<usize>>,
) -> bool {
    let text = scan.text;
    let option = match parameter {
        Password(option)
        | AttachedPassword(option)
        | SeparatePassword(option)
        | UserAndPassword(option, _)
        | Community(option)
        | Cookies(option) => option,
        OracleLogin => {
            find_oracle_password(scan, strip_quotes(text, argument).start);
            return false;
        }
        AnyArgument => {
            let syntax = if is_quote(text[argument.start]) {
                ValueSyntax::Prose
            } else {
                ValueSyntax::Code
            };
            return report_range(
                scan,
                strip_quotes(text, argument),
                CredentialNameKind::Password,
                syntax,
            );
        }
        UnprefixedArgument => {
            let value = strip_quotes(text, argument);
            return !matches!(text[value.start], b'/' | b'\\')
                && report_range(
                    scan,
                    value,
                    CredentialNameKind::Password,
                    ValueSyntax::Prose,
                );
        }
        LastArgument => {
            return next.is_none()
                && report_range(
                    scan,
                    strip_quotes(text, argument),
                    CredentialNameKind::Password,
                    ValueSyntax::Prose,
                );
        }
    };
    let takes_clusters = matches!(parameter, UserAndPassword(..) | Cookies(_));
    let value = match text[argument.clone()].strip_prefix(option.as_bytes()) {
        Some([]) if matches!(parameter, AttachedPassword(_)) => {
            // The next argument is a database, unless the space is a mistake.
            next.filter(|next| {
                is_random(get_window(
                    text,
                    next.start,
                    next.len().min(MAX_CLASSIFIED_BYTES),
                ))
            })
        }
        Some([]) => next.filter(|next| text[next.start] != b'-'),
        Some(_) if matches!(parameter, SeparatePassword(_)) => None,
        Some([b'=', ..]) => Some(argument.start + option.len() + 1..argument.end),
        Some(_) if option.len() == "-p".len() || option.ends_with(':') => {
            Some(argument.start + option.len()..argument.end)
        }
        // The last of several short options, as in `-su`.
        None if takes_clusters && is_cluster_ending_in(&text[argument], option) => next,
        _ => None,
    };
    let Some(value) = value.map(|value| strip_quotes(text, value)) else {
        return false;
    };
    match parameter {
        UserAndPassword(_, separator) => {
            if let Some(user_length) = memchr::memchr(separator, &text[value.clone()]) {
                report_range(
                    scan,
                    value.start..value.start + user_length,
                    CredentialNameKind::Generic,
                    ValueSyntax::Literal,
                );
                report_password(
                    scan,
                    strip_quotes(text, value.start + user_length + 1..value.end),
                );
            }
        }
        Cookies(_) => {
            report_cookies(scan, value.start);
        }
        Community(_) if is_any_of(&text[value.clone()], &["public", "private", "community"]) => {}
        _ if is_other_option_value(&text[value.clone()]) => {}
        _ => report_password(scan, value),
    }
    true
}

fn is_cluster_ending_in(argument: &[u8], option: &str) -> bool {
    match (argument, option.as_bytes()) {
        ([b'-', flags @ .., last], [b'-', letter]) => {
            last == letter && flags.iter().all(u8::is_ascii_alphabetic)
        }
        _ => false,
    }
}

/// Returns true for the values that `docker` and `find` take after a program's name: `-p
/// 3306:3306`, `-print`.
fn is_other_option_value(value: &[u8]) -> bool {
    const FIND_PRIMARY_ENDINGS: &[&str] = &["rint", "rint0", "rintf", "rune", "erm", "ath"];
    let is_port_mapping = value.contains(&b':')
        && value
            .iter()
            .all(|byte| byte.is_ascii_digit() || b":.".contains(byte));
    is_port_mapping || is_any_of(value, FIND_PRIMARY_ENDINGS) || is_location(value)
}

fn find_login_arguments(scan: &mut ScanState, name: Range<usize>) {
    const PROGRAMS: &[&str] = &[
        "docker", "podman", "buildah", "skopeo", "nerdctl", "oras", "crane", "az", "acr", "oc",
        "cf", "registry", "auth",
    ];
    const TOKEN_PROGRAMS: &[&str] = &["vault", "cargo", "wandb"];
    let program = get_previous_word(scan.text, name.start);
    if is_any_of(program, PROGRAMS) {
        find_arguments(scan, name, &[Password("-p")]);
    } else if is_any_of(program, TOKEN_PROGRAMS) && !scan.is_in_finding(name.start) {
        report_value(
            scan,
            skip_blanks(scan.text, name.end),
            CredentialNameKind::Token,
            ValueSyntax::Literal,
        );
    }
}

/// Finds the password of `-passin pass:PASSWORD`.
fn find_openssl_password(scan: &mut ScanState, keyword: Range<usize>) {
    let start = keyword.start - usize::from(is_quote(get_previous_byte(scan.text, keyword.start)));
    if is_any_of(
        get_previous_word(scan.text, start),
        &["pass", "passin", "passout", "password"],
    ) && !scan.is_in_finding(start)
    {
        report_value(
            scan,
            keyword.end,
            CredentialNameKind::Password,
            ValueSyntax::Literal,
        );
    }
}

/// Finds the text that `echo`, `printf` or a here-string passes to a program that reads a
/// credential.
fn find_standard_input(scan: &mut ScanState, keyword: Range<usize>) {
    let text = scan.text;
    let here_string = get_window(text, keyword.end, MAX_PIPELINE_BYTES);
    if let Some(index) = memchr::memchr2(b'<', b'\n', here_string)
        .filter(|&index| here_string[index..].starts_with(b"<<<"))
        && let Some(argument) = split_arguments(
            get_window(text, 0, keyword.end + MAX_PIPELINE_BYTES),
            keyword.end + index + "<<<".len(),
        )
        .next()
    {
        report_password(scan, strip_quotes(text, argument));
    }
    let consumer_start = skip_bytes_backward(text, keyword.start, MAX_PIPELINE_BYTES, |byte| {
        byte != b'|' && byte != b';'
    });
    if get_previous_byte(text, consumer_start) != b'|' {
        return;
    }
    let producer_start =
        skip_bytes_backward(text, consumer_start - 1, MAX_PIPELINE_BYTES, |byte| {
            byte != b'|' && byte != b'\n'
        });
    let producer = &text[producer_start..consumer_start - 1];
    let Some(index) = ["echo ", "printf "]
        .iter()
        .filter_map(|program| memchr::memmem::rfind(producer, program.as_bytes()))
        .max()
    else {
        return;
    };
    let Some(argument) = split_arguments(&text[..consumer_start - 1], producer_start + index)
        .skip(1)
        .last()
    else {
        return;
    };
    let is_piped = text[argument.end..consumer_start - 1]
        .iter()
        .all(|&byte| is_blank(byte) || byte == b'\\');
    let mut value = strip_quotes(text, argument);
    if contains_text(&text[keyword], "chpasswd") {
        value.start += memchr::memchr(b':', &text[value.clone()]).map_or(0, |index| index + 1);
    }
    if is_piped {
        report_password(scan, value);
    }
}
