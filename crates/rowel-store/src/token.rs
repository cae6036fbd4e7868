//! The token that authenticates clients to the gateway.

use std::path::Path;

use crate::{DataDirectory, Environment, Error};

const TOKEN_FILE: &str = "token";

/// Returns `ROWEL_TOKEN`, or else the token in `directory`, which is created on first use.
pub fn load_or_create_token(
    environment: &Environment,
    directory: &DataDirectory,
) -> Result<String, Error> {
    if let Some(token) = environment
        .get_variable("ROWEL_TOKEN")
        .map(str::trim)
        .filter(|token| !token.is_empty())
    {
        return Ok(token.to_owned());
    }
    let path = directory.join(TOKEN_FILE);
    // Read without the lock first, because a read-only directory cannot be locked.
    if let Some(token) = read_token(&path)? {
        return Ok(token);
    }
    let _lock = directory.lock_exclusive("token.lock")?;
    if let Some(token) = read_token(&path)? {
        return Ok(token);
    }
    tracing::debug!(?path, "creating the token file");
    let token = generate_token().map_err(Error::wrap_io("create", path))?;
    directory.replace_file(TOKEN_FILE, token.as_bytes())?;
    Ok(token)
}

/// Returns `None` if the file at `path` is missing or blank.
fn read_token(path: &Path) -> Result<Option<String>, Error> {
    let text = crate::file::read_or_empty(path).map_err(Error::wrap_io("read", path))?;
    let token = text.trim();
    Ok((!token.is_empty()).then(|| token.to_owned()))
}

/// Returns `rowel-` and 128 random bits in hexadecimal.
pub fn generate_token() -> std::io::Result<String> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(std::io::Error::other)?;
    Ok(format!("rowel-{:032x}", u128::from_le_bytes(secret)))
}
