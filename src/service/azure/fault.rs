//! Errors as Azure gives them. An error's alias is its code there; one without has a code by its kind.

use std::fmt::Display;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};

use super::time;
use crate::error;
use crate::model::{Code, Error};
use crate::service::front::respond;

pub fn fault(code: &'static str, cause: impl Display) -> Error {
    error!(InvalidArgument, "{cause}").known_as(code)
}

pub fn invalid(cause: impl Display) -> Error {
    fault("InvalidInput", cause)
}

fn code_of(error: &Error) -> &'static str {
    match (error.code(), error.alias()) {
        (Code::Overloaded | Code::Busy | Code::Closed | Code::StorageUnavailable, _) => "ServerBusy",
        (_, Some(alias)) => alias,
        (Code::Unauthenticated, _) => "AuthenticationFailed",
        (Code::Forbidden | Code::UpdateForbidden, _) => "AuthorizationFailure",
        (Code::TableNotFound, _) => "TableNotFound",
        (Code::AlreadyExists, _) => "EntityAlreadyExists",
        (Code::ConditionFailed, _) => "UpdateConditionNotSatisfied",
        (Code::CrossPartition, _) => "CommandsInBatchActOnDifferentPartitions",
        (Code::Corrupt | Code::OutcomeUnknown | Code::QuotaExceeded, _) => "InternalError",
        _ => "InvalidInput",
    }
}

/// The status, and for some codes the words that SDKs look for in the message.
fn traits(code: &str) -> (u16, &'static str) {
    match code {
        "AuthenticationFailed" => (403, "Server failed to authenticate the request. "),
        "InsufficientAccountPermissions" => (403, ""),
        _ if code.starts_with("Authorization") => (403, ""),
        "TableNotFound" => (404, "The table specified does not exist. "),
        "ResourceNotFound" => (404, "The specified resource does not exist. "),
        "UnsupportedHttpVerb" => (405, ""),
        "TableAlreadyExists" => (409, "The table specified already exists. "),
        "EntityAlreadyExists" => (409, "The specified entity already exists. "),
        "UpdateConditionNotSatisfied" => (412, ""),
        "RequestBodyTooLarge" => (413, ""),
        "AtomFormatNotSupported" | "MediaTypeNotSupported" => {
            (415, "None of the provided media types are supported. ")
        }
        "InternalError" => (500, ""),
        "NotImplemented" => (501, ""),
        "ServerBusy" => (503, ""),
        "InvalidResourceName" => (400, "The specified resource name contains invalid characters. "),
        "InvalidQueryParameterValue" => {
            (400, "Value for one of the query parameters specified in the request URI is invalid. ")
        }
        "PropertiesNeedValue" => (400, "The values are not specified for all properties in the entity. "),
        _ => (400, ""),
    }
}

/// `position` is that of the operation at fault in a batch.
pub fn render(
    error: &Error,
    position: Option<usize>,
    is_xml: bool,
    request_id: &str,
    now: i64,
) -> Response<Bytes> {
    let code = code_of(error);
    let ((status, opening), cause) = (traits(code), error.to_string());
    let cause = error.index().and_then(|at| cause.strip_prefix(&format!("item {at}: "))).unwrap_or(&cause);
    let position = position.map_or(String::new(), |at| format!("{at}:"));
    let text = format!("{position}{opening}{cause}\nRequestId:{request_id}\nTime:{}", time::text(now, 0));
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    let mut response = if is_xml {
        let text =
            quick_xml::escape::escape(text.replace(|it: char| it.is_control() && it != '\n', "\u{fffd}"));
        let body = format!(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?><m:error xmlns:m=\"http://schemas.microsoft.com/ado/2007/08/dataservices/metadata\">\
             <m:code>{code}</m:code><m:message xml:lang=\"en-US\">{text}</m:message></m:error>"
        );
        respond(status, "application/xml", body)
    } else {
        let body = serde_json::json!({ "odata.error": { "code": code, "message": { "lang": "en-US", "value": text } } });
        respond(status, super::output::Level::Minimal.content_type(), body.to_string())
    };
    response.headers_mut().insert("x-ms-error-code", HeaderValue::from_static(code));
    response
}
