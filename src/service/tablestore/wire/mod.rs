//! The protocol's messages. Only their field numbers are on the wire, so the names are our own.

pub mod plain_buffer;
pub mod search;
pub mod tables;

use bytes::Bytes;
use prost::Message;

use super::fault::invalid;
use crate::model::Result;

pub type Required<T> = T;

/// Declares protobuf messages. A field is `number name: type`, where `[type]` repeats and `type?` is optional.
macro_rules! messages {
    ($($name:ident { $($fields:tt)* })*) => { $(messages!(@field $name [] $($fields)*);)* };
    (@field $name:ident [$($done:tt)*]) => {
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $($done)* }
    };
    (@field $name:ident $done:tt $tag:tt $field:ident: [$kind:ident] $(, $($rest:tt)*)?) => {
        messages!(@kind $kind [$name $done $tag $field repeated Vec $($($rest)*)?]);
    };
    (@field $name:ident $done:tt $tag:tt $field:ident: $kind:ident? $(, $($rest:tt)*)?) => {
        messages!(@kind $kind [$name $done $tag $field optional Option $($($rest)*)?]);
    };
    (@field $name:ident $done:tt $tag:tt $field:ident: $kind:ident $(, $($rest:tt)*)?) => {
        messages!(@kind $kind [$name $done $tag $field required Required $($($rest)*)?]);
    };
    (@kind string $state:tt) => { messages!(@add (string) String $state); };
    (@kind bytes $state:tt) => { messages!(@add (bytes = "bytes") Bytes $state); };
    (@kind bool $state:tt) => { messages!(@add (bool) bool $state); };
    (@kind int32 $state:tt) => { messages!(@add (int32) i32 $state); };
    (@kind int64 $state:tt) => { messages!(@add (int64) i64 $state); };
    (@kind sint64 $state:tt) => { messages!(@add (sint64) i64 $state); };
    (@kind float $state:tt) => { messages!(@add (float) f32 $state); };
    (@kind double $state:tt) => { messages!(@add (double) f64 $state); };
    (@kind $message:ident $state:tt) => { messages!(@add (message) $message $state); };
    (@add ($($kind:tt)*) $type:ident [$name:ident [$($done:tt)*] $tag:tt $field:ident $label:ident $wrapper:ident $($rest:tt)*]) => {
        messages!(@field $name [$($done)* #[prost($($kind)*, $label, tag = $tag)] pub $field: $wrapper<$type>,] $($rest)*);
    };
}
use messages;

pub fn decode<M: Message + Default>(bytes: &Bytes) -> Result<M> {
    M::decode(bytes.clone())
        .map_err(|cause| invalid(format_args!("Failed to parse the ProtoBuf message: {cause}.")))
}

pub fn encode(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}

/// A body that was cut short between two fields still decodes.
pub fn given<'a, T>(field: &'a Option<T>, name: &str) -> Result<&'a T> {
    field.as_ref().ok_or_else(|| invalid(format_args!("The request has no {name}.")))
}

/// The name of an enumeration's value, of which the first is `first`.
pub fn choice<T: Copy>(number: i32, first: i32, choices: &[T], what: &str) -> Result<T> {
    let chosen = usize::try_from(i64::from(number) - i64::from(first)).ok().and_then(|at| choices.get(at));
    chosen.copied().ok_or_else(|| invalid(format_args!("There is no {what} {number}.")))
}
