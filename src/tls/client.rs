//! Turns the `tls` section into a rustls client.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustls::{
    CertificateError, ClientConfig, RootCertStore, crypto::CryptoProvider, pki_types::ServerName,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::spawn_blocking,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{files, verifier::Verifier};
use crate::config::{ConfigError, TlsConfig};

#[derive(Clone, Debug)]
pub(crate) struct TlsClient {
    settings: Arc<(TlsConfig, PathBuf)>,
    /// What the files gave when they could last be read.
    config: Arc<Mutex<Arc<ClientConfig>>>,
    server_name: Option<ServerName<'static>>,
}

/// The files are read at each connection, so only their names count.
impl PartialEq for TlsClient {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings
    }
}

impl TlsClient {
    /// Reads the files that `tls` names. Errors are keyed from the section's parent.
    pub(crate) fn new(tls: &TlsConfig, folder: &Path) -> Result<Self, ConfigError> {
        Self::build(tls, folder).map_err(|error| error.under("tls"))
    }

    pub(crate) async fn connect<S>(&self, host: &str, socket: S) -> io::Result<TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let name = match &self.server_name {
            Some(name) => name.clone(),
            None => ServerName::try_from(host.to_owned()).map_err(io::Error::other)?,
        };
        TlsConnector::from(self.reload().await?).connect(name, socket).await
    }

    /// Reads the files again, so that a rotated certificate needs no restart. In the middle of a
    /// rotation they may be missing or not match, and then the last good ones are used.
    async fn reload(&self) -> io::Result<Arc<ClientConfig>> {
        let settings = self.settings.clone();
        let read = spawn_blocking(move || client_config(&settings.0, &settings.1)).await?;
        let mut config = self.config.lock();
        match read {
            Ok(read) => *config = read,
            Err(error) => {
                tracing::warn!("the earlier certificates are used: {}", error.under("tls"))
            }
        }
        Ok(config.clone())
    }

    fn build(tls: &TlsConfig, folder: &Path) -> Result<Self, ConfigError> {
        let config = Arc::new(Mutex::new(client_config(tls, folder)?));
        let server_name = tls.server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name.map_err(|_| {
            ConfigError::new("server_name", "expected a host name or an IP address")
        })?;
        if !tls.verify_certificate {
            tracing::warn!(
                "`verify_certificate` is off, so anyone on the path can read the connection"
            );
        }
        Ok(Self { settings: Arc::new((tls.clone(), folder.into())), config, server_name })
    }
}

fn client_config(tls: &TlsConfig, folder: &Path) -> Result<Arc<ClientConfig>, ConfigError> {
    let provider = provider()?;
    let verifier = Verifier {
        roots: tls.verify_certificate.then(|| roots(tls, folder)).transpose()?,
        checks_name: tls.verify_hostname,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| ConfigError::new("", error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match files::identity(tls, folder)? {
        None => builder.with_no_client_auth(),
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(|error| {
            let mismatch = || format!("the certificate and key cannot be used together: {error}");
            ConfigError::new("crt_file", old_version(&error).unwrap_or_else(mismatch))
        })?,
    };
    if tls.alpn_protocols.iter().any(|name| !(1..=255).contains(&name.len())) {
        return Err(ConfigError::new("alpn_protocols", "each name must be 1 to 255 bytes long"));
    }
    config.alpn_protocols = tls.alpn_protocols.iter().map(|name| name.as_bytes().into()).collect();
    Ok(Arc::new(config))
}

/// The provider that the host has installed, or else rustls's own. None is installed here, since
/// that is the host's choice.
fn provider() -> Result<Arc<CryptoProvider>, ConfigError> {
    let provider = CryptoProvider::get_default().cloned();
    #[cfg(feature = "aws-lc-rs")]
    let provider = provider.or_else(|| Some(rustls::crypto::aws_lc_rs::default_provider().into()));
    let remedy = "rustls has no crypto provider; call `CryptoProvider::install_default`, or turn on the cargo feature `aws-lc-rs`";
    provider.ok_or_else(|| ConfigError::new("", remedy))
}

/// Words that help, if `error` is about a certificate of version 1, as old scripts make them.
pub(super) fn old_version(error: &rustls::Error) -> Option<String> {
    let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return None;
    };
    let remedy = "it is X.509 version 1, which is not accepted; make a new one with a `subjectAltName`, \
                  as with `openssl req -addext` and `openssl x509 -copy_extensions copy`";
    (other.0.downcast_ref() == Some(&webpki::Error::UnsupportedCertVersion)).then(|| remedy.into())
}

fn roots(tls: &TlsConfig, folder: &Path) -> Result<RootCertStore, ConfigError> {
    let certificates = match &tls.ca_file {
        Some(file) => {
            files::certificates(file, folder).map_err(|cause| ConfigError::new("ca_file", cause))?
        }
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    match (roots.add_parsable_certificates(certificates), &tls.ca_file) {
        ((1.., _), _) => Ok(roots),
        (_, Some(_)) => {
            Err(ConfigError::new("ca_file", "the file has no certificate in PEM or DER"))
        }
        (_, None) => Err(ConfigError::new(
            "ca_file",
            "the system has no root certificates; install them, or name a file",
        )),
    }
}

/// What went wrong, if `error` is one of TLS that trying again cannot mend: one side refused the other.
pub(crate) fn refusal(error: &io::Error) -> Option<String> {
    use rustls::{
        AlertDescription::{CloseNotify, InternalError, UserCanceled},
        Error,
    };
    match error.get_ref()?.downcast_ref()? {
        Error::AlertReceived(CloseNotify | InternalError | UserCanceled) => None,
        Error::InvalidMessage(_) => Some("the port does not speak TLS".into()),
        error @ Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            Some(format!("{error}; name the CA in `ca_file` or `--ca-file`"))
        }
        error => Some(error.to_string()),
    }
}
