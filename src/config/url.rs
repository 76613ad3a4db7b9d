use std::{fmt, str::FromStr, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use url::Url;

use super::{MAX_NAME_BYTES, Secret};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A silent broker is noticed after two of these. RabbitMQ's own 60 would take two minutes.
const DEFAULT_HEARTBEAT_SECONDS: u16 = 15;

const SCHEMES: [Scheme; 4] = [
    Scheme { name: "amqp", is_stream: false, tls: false, port: 5672 },
    Scheme { name: "amqps", is_stream: false, tls: true, port: 5671 },
    Scheme { name: "rabbitmq-stream", is_stream: true, tls: false, port: 5552 },
    Scheme { name: "rabbitmq-stream+tls", is_stream: true, tls: true, port: 5551 },
];

struct Scheme {
    name: &'static str,
    is_stream: bool,
    tls: bool,
    port: u16,
}

impl Scheme {
    fn of(is_stream: bool, tls: bool) -> &'static Self {
        &SCHEMES[2 * usize::from(is_stream) + usize::from(tls)]
    }
}

/// Where a broker is, and how to log in. `Display` and `Debug` leave out the password.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct BrokerUrl {
    /// Whether the scheme is `amqps` or `rabbitmq-stream+tls`.
    pub tls: bool,
    /// Whether the scheme is one of the stream protocol's.
    pub is_stream: bool,
    /// A name or an address, with no brackets.
    pub host: String,
    /// The port; 5672 by default, or 5671 with TLS. The stream protocol's are 5552 and 5551.
    pub port: u16,
    /// The user, if the URL names one. With PLAIN the default is `guest`.
    pub user: Option<String>,
    /// The password, if the URL has one. With PLAIN the default is `guest`.
    pub password: Option<Secret>,
    /// The virtual host.
    pub virtual_host: String,
    /// How long each step of connecting may take.
    pub timeout: Duration,
    /// The seconds between heartbeats; 0 turns them off.
    pub heartbeat: u16,
    /// The SASL mechanism, if the URL names one.
    pub auth_mechanism: Option<AuthMechanism>,
}

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AuthMechanism {
    /// A user and password.
    Plain,
    /// A user and password, in AMQP 0-9-1's own form.
    AmqPlain,
    /// The TLS client certificate.
    External,
    /// No login.
    Anonymous,
}

/// Why text is not a [`BrokerUrl`]. It never quotes the login.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UrlError {
    /// The text is no URL.
    #[error(
        "not a URL ({0}); write `amqp://host:5672/vhost`, and percent-encode any `/`, `?`, `#` or `%` in the login"
    )]
    Syntax(url::ParseError),
    /// The scheme is none of AMQP's or the stream protocol's.
    #[error(
        "the URL must start with `amqp://` or `amqps://`, or with `rabbitmq-stream://` or `rabbitmq-stream+tls://`"
    )]
    Scheme,
    /// Part of the login would be taken for the path, or the other way round.
    #[error(
        "the URL is ambiguous; percent-encode `/`, `?` and `#` in the login (%2F, %3F, %23), and an at sign or `#` after the host (%40, %23)"
    )]
    Ambiguous,
    /// A percent-encoded part is not text.
    #[error("a percent-encoded part is not UTF-8; write a plain `%` as %25")]
    NotText,
    /// The virtual host does not fit in AMQP's short string.
    #[error("the virtual host is over {MAX_NAME_BYTES} bytes")]
    LongVirtualHost,
    /// A query key that would have no effect.
    #[error(
        "unknown query key `{0}`; use `timeout`, `connection_timeout`, `heartbeat` or `auth_mechanism`"
    )]
    UnknownKey(String),
    /// A query value out of its range.
    #[error("`{key}` in the URL must be {expected}")]
    Value {
        /// The query key.
        key: String,
        /// What it takes.
        expected: &'static str,
    },
}

impl BrokerUrl {
    /// Whether both name one virtual host on one host. The ports may differ only along with TLS.
    pub(crate) fn is_same_place(&self, other: &Self) -> bool {
        self.host.eq_ignore_ascii_case(&other.host)
            && self.virtual_host == other.virtual_host
            && (self.port == other.port || self.tls != other.tls)
    }

    /// The user and password for PLAIN.
    pub(crate) fn login(&self) -> (&str, &str) {
        let password = self.password.as_ref().map_or("guest", Secret::reveal);
        (self.user.as_deref().unwrap_or("guest"), password)
    }

    /// The same broker over AMQP. A stream URL tells that only if it has the usual port.
    pub(crate) fn for_amqp(&self) -> Option<Self> {
        if !self.is_stream {
            return Some(self.clone());
        }
        let port = Scheme::of(false, self.tls).port;
        (self.port == Scheme::of(true, self.tls).port).then(|| Self {
            is_stream: false,
            port,
            ..self.clone()
        })
    }

    fn apply(&mut self, key: &str, value: &str) -> Result<(), UrlError> {
        let invalid = |expected| UrlError::Value { key: key.into(), expected };
        let positive =
            |unit| value.parse::<u32>().ok().filter(|number| *number > 0).ok_or(invalid(unit));
        match key {
            "timeout" => {
                self.timeout = Duration::from_secs(positive("a number of seconds above 0")?.into())
            }
            "connection_timeout" => {
                self.timeout =
                    Duration::from_millis(positive("a number of milliseconds above 0")?.into());
            }
            "heartbeat" => {
                self.heartbeat = value.parse().map_err(|_| invalid("0 to 65535 seconds"))?
            }
            "auth_mechanism" => {
                let known = AuthMechanism::ALL
                    .into_iter()
                    .find(|known| known.name().eq_ignore_ascii_case(value));
                self.auth_mechanism =
                    Some(known.ok_or(invalid("`plain`, `amqplain`, `external` or `anonymous`"))?);
            }
            _ => return Err(UrlError::UnknownKey(key.into())),
        }
        Ok(())
    }
}

impl FromStr for BrokerUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text).map_err(UrlError::Syntax)?;
        let scheme =
            SCHEMES.iter().find(|scheme| scheme.name == url.scheme() && url.has_authority());
        let &Scheme { tls, is_stream, port, .. } = scheme.ok_or(UrlError::Scheme)?;
        if url.fragment().is_some() || url[url::Position::BeforePath..].contains('@') {
            return Err(UrlError::Ambiguous);
        }
        let decode = |part| {
            percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| UrlError::NotText)
        };
        let path = url.path().strip_prefix('/').unwrap_or_default();
        let mut broker = Self {
            tls,
            is_stream,
            host: url.host_str().unwrap_or("localhost").trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(port),
            user: Some(decode(url.username())?).filter(|user| !user.is_empty()),
            password: url.password().map(decode).transpose()?.map(Secret::from),
            virtual_host: if path.is_empty() { "/".into() } else { decode(path)? },
            timeout: DEFAULT_TIMEOUT,
            heartbeat: DEFAULT_HEARTBEAT_SECONDS,
            auth_mechanism: None,
        };
        if broker.virtual_host.len() > MAX_NAME_BYTES {
            return Err(UrlError::LongVirtualHost);
        }
        url.query_pairs().try_for_each(|(key, value)| broker.apply(&key, &value))?;
        Ok(broker)
    }
}

impl TryFrom<String> for BrokerUrl {
    type Error = UrlError;

    fn try_from(text: String) -> Result<Self, UrlError> {
        text.parse()
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = Scheme::of(self.is_stream, self.tls).name;
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        let path = utf8_percent_encode(&self.virtual_host, NON_ALPHANUMERIC);
        write!(f, "{scheme}://{open}{}{close}:{}/{path}", self.host, self.port)
    }
}

impl fmt::Debug for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl AuthMechanism {
    const ALL: [Self; 4] = [Self::Plain, Self::AmqPlain, Self::External, Self::Anonymous];

    /// The name in SASL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::AmqPlain => "AMQPLAIN",
            Self::External => "EXTERNAL",
            Self::Anonymous => "ANONYMOUS",
        }
    }
}

/// One URL, or several to try in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(inline, with = "Vec<String>", extend("type" = ["string", "array"]))]
pub struct BrokerUrls(pub Vec<BrokerUrl>);

impl FromStr for BrokerUrls {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        text.parse::<BrokerUrl>().map(Self::from)
    }
}

impl From<BrokerUrl> for BrokerUrls {
    fn from(url: BrokerUrl) -> Self {
        Self(vec![url])
    }
}

impl<'de> Deserialize<'de> for BrokerUrls {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UrlsVisitor)
    }
}

struct UrlsVisitor;

impl<'de> Visitor<'de> for UrlsVisitor {
    type Value = BrokerUrls;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a URL such as `amqp://localhost:5672`, or a list of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<BrokerUrls, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, urls: A) -> Result<BrokerUrls, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(urls)).map(BrokerUrls)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_or_a_slash_is_the_default_virtual_host() {
        for text in
            ["amqp://h", "amqp://h/", "AMQP://h/%2f", "amqp://h//", " amqp://h/%2F?timeout=3\n"]
        {
            assert_eq!(
                text.parse::<BrokerUrl>().unwrap().to_string(),
                "amqp://h:5672/%2F",
                "{text}"
            );
        }
    }

    #[test]
    fn every_part_takes_effect() {
        let text = "amqps://a%40b:p%2F@ss@[::1]/eu?connection_timeout=250&heartbeat=0&auth_mechanism=External";
        let url: BrokerUrl = text.parse().unwrap();
        assert_eq!(url.login(), ("a@b", "p/@ss"));
        assert_eq!(format!("{url:?}"), "amqps://[::1]:5671/eu");
        assert_eq!((url.timeout.as_millis(), url.heartbeat), (250, 0));
        assert_eq!(url.auth_mechanism, Some(AuthMechanism::External));
    }

    #[test]
    fn only_the_usual_stream_ports_tell_where_amqp_is() {
        for (text, amqp) in [
            ("rabbitmq-stream://h", Some("amqp://h:5672/%2F")),
            ("rabbitmq-stream+tls://h:5551/eu", Some("amqps://h:5671/eu")),
            ("rabbitmq-stream://h:7000", None),
        ] {
            let url = text.parse::<BrokerUrl>().unwrap().for_amqp();
            assert_eq!(url.map(|url| url.to_string()).as_deref(), amqp);
        }
    }

    #[test]
    fn errors_never_quote_the_password() {
        for text in [
            "amqp://u:canary@h:port/",
            "amqp://u:12/canary@h",
            "amqp://u:12?canary@h",
            "amqp://u:12#canary@h",
            "u:canary@h",
            "amqp:u:canary@h",
            "amqp://u:canary%ff@h",
            "amqp://u:canary@h?frame_max=1",
            "amqp://u:canary@h?timeout=0",
        ] {
            let error = text.parse::<BrokerUrl>().unwrap_err();
            assert!(!format!("{error} {error:?}").contains("canary"), "{text}");
        }
    }
}
