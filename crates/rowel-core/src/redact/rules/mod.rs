//! The rules. Each module recognizes one kind of secret.

mod assignment;
mod call;
mod command;
mod cookie;
mod credential_file;
mod login;
mod next_line;
mod private_key;
mod prose;
mod seed_phrase;
mod sql;
mod table;
mod translation;
mod unprefixed;
mod url;
mod vendor;

pub use login::find_schemeless_passwords;
pub use unprefixed::find_unprefixed_tokens;

use super::matcher::RedactionRule;

pub const RULE_SETS: &[&[RedactionRule]] = &[
    assignment::RULES,
    call::RULES,
    command::RULES,
    cookie::RULES,
    credential_file::RULES,
    login::RULES,
    private_key::RULES,
    prose::RULES,
    seed_phrase::RULES,
    sql::RULES,
    translation::RULES,
    url::RULES,
    vendor::RULES,
];
