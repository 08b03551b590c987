//! The operations that speak XML: a table's stored policies, and the service's properties and statistics.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use http::{Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fault::fault;
use super::output::empty;
use super::url::Resource;
use super::{Ask, Context, tables, time};
use crate::kv::Store;
use crate::model::access::{self, Policy, PropertyChange};
use crate::model::command::{Command, SchemaChange};
use crate::model::reply::{Reply, Report};
use crate::model::time::parse_time;
use crate::model::{Code, Error, Result, parse};
use crate::service::Service;
use crate::service::front::respond;

const XML_BYTES: usize = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
struct SignedIdentifiers {
    #[serde(default, rename = "SignedIdentifier")]
    all: Vec<SignedIdentifier>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SignedIdentifier {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    access_policy: Option<AccessPolicy>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AccessPolicy {
    #[serde(skip_serializing_if = "String::is_empty")]
    start: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    expiry: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    permission: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StorageServiceProperties {
    logging: Option<Logging>,
    hour_metrics: Option<Metrics>,
    minute_metrics: Option<Metrics>,
    cors: Option<Cors>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Logging {
    version: String,
    read: bool,
    write: bool,
    delete: bool,
    retention_policy: Retention,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metrics {
    #[serde(default = "first_version")]
    version: String,
    enabled: bool,
    #[serde(rename = "IncludeAPIs", skip_serializing_if = "Option::is_none")]
    include_apis: Option<bool>,
    #[serde(default)]
    retention_policy: Retention,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Retention {
    enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    days: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Cors {
    #[serde(default, rename = "CorsRule")]
    rules: Vec<CorsRule>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CorsRule {
    allowed_origins: String,
    allowed_methods: String,
    #[serde(default)]
    allowed_headers: String,
    #[serde(default)]
    exposed_headers: String,
    max_age_in_seconds: u32,
}

fn first_version() -> String {
    "1.0".to_owned()
}

fn bad_value(cause: impl std::fmt::Display) -> Error {
    fault("InvalidXmlNodeValue", cause)
}

fn bad_setting(error: Error) -> Error {
    let code = if error.code() == Code::LimitExceeded { "InvalidXmlDocument" } else { "InvalidXmlNodeValue" };
    error.known_as(code)
}

/// The root must be the right one: any other document would read as an empty list, and clear all.
fn read<T: DeserializeOwned>(body: &[u8], root: &str) -> Result<T> {
    use quick_xml::events::Event;
    let malformed = |cause: &dyn std::fmt::Display| {
        fault("InvalidXmlDocument", format_args!("the body is no valid {root}: {:.200}", cause.to_string()))
    };
    let text = str::from_utf8(body)
        .ok()
        .filter(|_| body.len() <= XML_BYTES)
        .ok_or_else(|| malformed(&"it must be up to 64 KiB of UTF-8"))?;
    let mut reader = quick_xml::Reader::from_str(text);
    let (mut depth, mut has_root) = (0, false);
    loop {
        let event = reader.read_event().map_err(|cause| malformed(&cause))?;
        match &event {
            Event::Start(tag) | Event::Empty(tag) => {
                let name = tag.local_name();
                let is_expected = match depth {
                    0 => name.as_ref() == root && !std::mem::replace(&mut has_root, true),
                    1 if root == "SignedIdentifiers" => name.as_ref() == "SignedIdentifier",
                    _ => true,
                };
                if !is_expected {
                    return Err(malformed(&"it has an element that does not belong there"));
                }
                depth += usize::from(matches!(event, Event::Start(_)));
            }
            Event::End(_) => depth -= 1,
            Event::Eof if has_root && depth == 0 => break,
            Event::DocType(_) | Event::Eof => return Err(malformed(&"it is not one such element")),
            _ => {}
        }
    }
    quick_xml::de::from_str(text).map_err(|cause| malformed(&cause))
}

fn document(root: impl std::fmt::Display) -> Response<Bytes> {
    respond(StatusCode::OK, "application/xml", format!("<?xml version=\"1.0\" encoding=\"utf-8\"?>{root}"))
}

fn xml(element: &impl Serialize) -> String {
    quick_xml::se::to_string(element).unwrap_or_default()
}

impl SignedIdentifier {
    fn new(Policy { name, permissions, starts_on, expires_on }: Policy) -> Self {
        let [start, expiry] = [starts_on, expires_on]
            .map(|it| it.map(|millis| time::text(millis.min(time::MILLIS.end - 1), 0)).unwrap_or_default());
        let terms = AccessPolicy { start, expiry, permission: permissions.unwrap_or_default() };
        Self { id: name, access_policy: Some(terms).filter(|terms| *terms != AccessPolicy::default()) }
    }

    fn into_policy(self) -> Result<Policy> {
        let AccessPolicy { start, expiry, permission } = self.access_policy.unwrap_or_default();
        let time = |text: String| {
            (!text.is_empty())
                .then(|| parse_time(&text).ok_or_else(|| bad_value("Start and Expiry must be times")))
                .transpose()
        };
        let permissions = Some(permission).filter(|it| !it.is_empty());
        Ok(Policy { name: self.id, permissions, starts_on: time(start)?, expires_on: time(expiry)? })
    }
}

impl CorsRule {
    fn new(rule: &access::CorsRule) -> Self {
        Self {
            allowed_origins: rule.origins.join(","),
            allowed_methods: rule.methods.join(","),
            allowed_headers: rule.headers.join(","),
            exposed_headers: rule.exposed_headers.join(","),
            max_age_in_seconds: rule.max_age_seconds,
        }
    }

    fn into_rule(self) -> access::CorsRule {
        let lists = [self.allowed_origins, self.allowed_methods, self.allowed_headers, self.exposed_headers];
        let [origins, methods, headers, exposed_headers] = lists.map(|list| {
            list.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect()
        });
        access::CorsRule {
            origins,
            methods,
            headers,
            exposed_headers,
            max_age_seconds: self.max_age_in_seconds,
        }
    }
}

impl StorageServiceProperties {
    fn of(stored: &access::Properties) -> Self {
        fn section<T: DeserializeOwned>(stored: &access::Properties, name: &str) -> Option<T> {
            serde_json::from_str(&stored.foreign.iter().find(|it| it.0 == name)?.1).ok()
        }
        let (version, retention_policy) = (first_version(), Retention::default());
        let no_logging = Logging { version, read: false, write: false, delete: false, retention_policy };
        let no_metrics = || Metrics {
            version: first_version(),
            enabled: false,
            include_apis: None,
            retention_policy: Retention::default(),
        };
        Self {
            logging: section(stored, "Logging").or(Some(no_logging)),
            hour_metrics: section(stored, "HourMetrics").or(Some(no_metrics())),
            minute_metrics: section(stored, "MinuteMetrics").or(Some(no_metrics())),
            cors: Some(Cors { rules: stored.cors.iter().map(CorsRule::new).collect() }),
        }
    }

    fn into_change(self) -> Result<PropertyChange> {
        let metrics = [("HourMetrics", &self.hour_metrics), ("MinuteMetrics", &self.minute_metrics)];
        let metrics = metrics
            .into_iter()
            .filter_map(|(name, it)| Some((name, serde_json::json!(it), &it.as_ref()?.retention_policy)));
        let logging = self.logging.iter().map(|it| ("Logging", serde_json::json!(it), &it.retention_policy));
        let mut foreign = Vec::new();
        for (name, section, retention) in logging.chain(metrics) {
            if retention.enabled && !retention.days.is_some_and(|days| (1..=365).contains(&days)) {
                return Err(bad_value(format_args!("the Days of {name} must be from 1 to 365")));
            }
            foreign.push((name.to_owned(), section.to_string()));
        }
        let cors: Option<Vec<_>> =
            self.cors.map(|cors| cors.rules.into_iter().map(CorsRule::into_rule).collect());
        parse::check_cors(cors.as_deref().unwrap_or_default()).map_err(bad_setting)?;
        Ok(PropertyChange { cors, foreign })
    }
}

impl<S: Store> Service<S> {
    pub(super) async fn settings(&self, context: &Context<'_>, ask: &Ask<'_>) -> Result<Response<Bytes>> {
        let (target, change) =
            (&ask.target, async |change| self.run(&context.grant, Command::Schema(change), &mut ()).await);
        let is_service =
            target.resource == Resource::Service && target.parameter("restype") == Some("service");
        match (ask.method, target.parameter("comp"), &target.resource) {
            ("GET", Some("acl"), Resource::Entities(table)) => {
                let reply =
                    self.run(&context.grant, Command::Policies { table: table.clone() }, &mut ()).await;
                let all = match reply.map_err(|it| tables::missing(table, it))? {
                    Reply::Report(ref report) if let Report::Policies(all) = &**report => {
                        all.iter().cloned().map(SignedIdentifier::new).collect()
                    }
                    _ => Vec::new(),
                };
                Ok(document(xml(&SignedIdentifiers { all })))
            }
            ("PUT", Some("acl"), Resource::Entities(table)) => {
                let given = if ask.body.is_empty() {
                    SignedIdentifiers::default()
                } else {
                    read(ask.body, "SignedIdentifiers")?
                };
                let policies =
                    given.all.into_iter().map(SignedIdentifier::into_policy).collect::<Result<Vec<_>>>()?;
                parse::check_policies(&policies).map_err(bad_setting)?;
                change(SchemaChange::SetPolicies { table: table.clone(), policies })
                    .await
                    .map_err(|it| tables::missing(table, it))?;
                Ok(empty(StatusCode::NO_CONTENT))
            }
            ("GET", Some("properties"), _) if is_service => {
                context.grant.check(&mut Command::Cors)?;
                Ok(document(xml(&StorageServiceProperties::of(&self.engine.properties()))))
            }
            ("PUT", Some("properties"), _) if is_service => {
                let given: StorageServiceProperties = read(ask.body, "StorageServiceProperties")?;
                change(SchemaChange::SetProperties(given.into_change()?))
                    .await
                    .map(|_| empty(StatusCode::ACCEPTED))
            }
            ("GET", Some("stats"), _) if is_service && target.is_secondary => {
                context.grant.check_account("s", "r")?;
                // The secondary endpoint is this same server, so it is never behind.
                let now =
                    httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_millis(self.runtime.now() as u64));
                Ok(document(format_args!(
                    "<StorageServiceStats><GeoReplication><Status>live</Status><LastSyncTime>{now}</LastSyncTime></GeoReplication></StorageServiceStats>"
                )))
            }
            _ => Err(fault(
                "InvalidQueryParameterValue",
                "comp is acl on a table, or with restype=service properties, or stats on the secondary endpoint",
            )),
        }
    }
}
