//! Errors as Tablestore gives them. An alias that starts with `OTS` is the code there.

use std::fmt::Display;

use bytes::Bytes;
use http::{Response, StatusCode};

use super::wire::{encode, tables::Fault};
use crate::error;
use crate::model::{Code, Error};
use crate::service::respond;

pub const PROTOBUF: &str = "application/x.pb2";

pub fn fault(code: &'static str, cause: impl Display) -> Error {
    error!(InvalidArgument, "{cause}").known_as(code)
}

pub fn invalid(cause: impl Display) -> Error {
    fault("OTSParameterInvalid", cause)
}

pub fn check(holds: bool, cause: &str) -> crate::model::Result<()> {
    if holds { Ok(()) } else { Err(invalid(cause)) }
}

pub fn unsupported(what: impl Display) -> Error {
    fault("OTSUnsupportOperation", format_args!("Unsupported operation: '{what}'."))
}

pub fn describe(error: &Error) -> Fault {
    let code = match (error.code(), error.alias()) {
        (_, Some(alias)) if alias.starts_with("OTS") => alias,
        (_, Some("RequestBodyTooLarge")) => "OTSRequestBodyTooLarge",
        (Code::Overloaded | Code::Busy | Code::Closed | Code::StorageUnavailable, _) => "OTSServerBusy",
        (Code::Unauthenticated | Code::Forbidden, _) => "OTSAuthFailed",
        (Code::TableNotFound | Code::TunnelNotFound, _) => "OTSObjectNotExist",
        (Code::IndexNotFound, _) => "OTSMetaNotMatch",
        (Code::AlreadyExists, _) => "OTSObjectAlreadyExist",
        (Code::ConditionFailed, _) => "OTSConditionCheckFail",
        (Code::InvalidKey, _) => "OTSInvalidPK",
        (Code::CrossPartition, _) => "OTSDataOutOfRange",
        (Code::Conflict, _) => "OTSRowOperationConflict",
        (Code::TransactionEnded, _) => "OTSSessionNotExist",
        (Code::TunnelExpired, _) => "OTSTrimmedDataAccess",
        (Code::Corrupt | Code::OutcomeUnknown | Code::QuotaExceeded, _) => "OTSInternalServerError",
        _ => "OTSParameterInvalid",
    };
    // Programs compare these two messages.
    let message = match error.code() {
        Code::ConditionFailed => "Condition check failed.".to_owned(),
        Code::TableNotFound => "Requested table does not exist.".to_owned(),
        _ => error.to_string(),
    };
    Fault { code: code.to_owned(), message }
}

pub fn render(error: &Error) -> Response<Bytes> {
    let fault = describe(error);
    let status = match fault.code.as_str() {
        "OTSAuthFailed" | "OTSConditionCheckFail" | "OTSQuotaExhausted" => StatusCode::FORBIDDEN,
        "OTSObjectNotExist" | "OTSTableNotReady" => StatusCode::NOT_FOUND,
        "OTSMethodNotAllowed" => StatusCode::METHOD_NOT_ALLOWED,
        "OTSObjectAlreadyExist" | "OTSRowOperationConflict" => StatusCode::CONFLICT,
        "OTSRequestBodyTooLarge" => StatusCode::PAYLOAD_TOO_LARGE,
        "OTSInternalServerError" => StatusCode::INTERNAL_SERVER_ERROR,
        "OTSServerBusy" => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    };
    respond(status, PROTOBUF, encode(&fault))
}
