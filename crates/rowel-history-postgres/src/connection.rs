//! Parses the connection string and configures TLS. No error message contains the URL.

use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use postgres::config::{Host, SslMode};
use postgres::{Client, Config};
use rowel_store::Environment;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The default of two hours would stall a push for that long after a laptop changes networks.
const KEEPALIVE_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct ConnectionConfig {
    config: Config,
    /// The `sslrootcert` PEM file. If set, only its certificate authorities are trusted.
    ca_file: Option<String>,
}

impl ConnectionConfig {
    pub fn parse(url: &str) -> Result<Self, Error> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        // After an unescaped @, part of the password would be resolved as a host name.
        let has_stray_at = base.matches('@').count() > 1 || query.contains('@');
        if has_stray_at || !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
            return Err(Error::InvalidUrl);
        }
        let mut parameters = Vec::new();
        let mut ca_file = None;
        for parameter in query.split('&') {
            match parameter.split_once('=') {
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", path)) => {
                    ca_file = Some(percent_decode_str(path).decode_utf8_lossy().into_owned());
                }
                Some(("sslmode", "verify-ca" | "verify-full")) => {
                    parameters.push("sslmode=require")
                }
                _ => parameters.push(parameter),
            }
        }
        let mut config: Config = format!("{base}?{}", parameters.join("&"))
            .parse()
            .map_err(|_| Error::InvalidUrl)?;
        // `prefer`, the default, would allow a man-in-the-middle to disable TLS.
        if config.get_ssl_mode() == SslMode::Prefer {
            let allows_plaintext = ca_file.is_none() && has_only_local_hosts(&config);
            config.ssl_mode(if allows_plaintext {
                SslMode::Disable
            } else {
                SslMode::Require
            });
        }
        let timeout = config
            .get_connect_timeout()
            .copied()
            .unwrap_or(CONNECT_TIMEOUT);
        config
            .connect_timeout(timeout)
            .keepalives_idle(KEEPALIVE_IDLE_TIMEOUT)
            .application_name("rowel");
        Ok(Self { config, ca_file })
    }

    pub fn connect(&self, environment: &Environment) -> Result<Client, Error> {
        let tls = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .expect("aws-lc-rs supports the default TLS protocol versions")
        .with_root_certificates(self.load_root_certificates(environment)?)
        .with_no_client_auth();
        tracing::debug!(ssl_mode = ?self.config.get_ssl_mode(), "connecting to the shared history");
        self.config
            .connect(MakeRustlsConnect::new(tls))
            .map_err(Error::Connect)
    }

    fn load_root_certificates(&self, environment: &Environment) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        if let Some(file) = &self.ca_file {
            let path = environment.resolve_path(file);
            let pem = std::fs::read(&path).map_err(rowel_store::Error::wrap_io("read", &path))?;
            let (added_count, ignored_count) =
                roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
            tracing::debug!(path = %path.display(), added_count, ignored_count, "loaded CA certificates");
        } else {
            roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
            let native = rustls_native_certs::load_native_certs();
            for error in &native.errors {
                tracing::debug!(%error, "cannot load some system CA certificates");
            }
            roots.add_parsable_certificates(native.certs);
        }
        Ok(roots)
    }
}

fn has_only_local_hosts(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requires_tls_unless_host_is_local_or_disabled() {
        for (rest, mode) in [
            ("localhost/team", SslMode::Disable),
            ("[::1]:5433/team", SslMode::Disable),
            ("%2Frun%2Fpostgresql/team", SslMode::Disable),
            ("db.example.com/team?sslmode=disable", SslMode::Disable),
            ("db.example.com/team", SslMode::Require),
            ("db.example.com/team?sslmode=prefer", SslMode::Require),
            ("localhost,db.example.com/team", SslMode::Require),
            ("localhost/team?hostaddr=192.0.2.1", SslMode::Require),
            ("localhost/team?sslmode=verify-full", SslMode::Require),
            ("localhost/team?sslrootcert=ca.pem", SslMode::Require),
        ] {
            let connection_config =
                ConnectionConfig::parse(&format!("postgres://ada:secret@{rest}")).unwrap();
            assert_eq!(connection_config.config.get_ssl_mode(), mode, "{rest}");
        }
    }

    #[test]
    fn rejects_malformed_url_without_quoting_it() {
        for url in [
            "postgres://ada:x@hunter2@localhost/team",
            "postgres://ada:hunter2/team",
            "postgres://localhost/team?password=x&hunter2=y",
            "postgres://localhost/team?password=x@hunter2",
            "host=localhost password=hunter2",
        ] {
            let error = ConnectionConfig::parse(url).err().expect(url);
            assert!(!format!("{error:?}").contains("hunter2"), "{url}");
        }
    }
}
