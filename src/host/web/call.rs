//! The caller's end of one call, and how answers get there.

use serde::Serialize;
use wasm_bindgen::prelude::*;

use super::tape::Tape;
use crate::model::pack::{Writer, pack};
use crate::model::value::Owned;
use crate::model::{Error, Result};

#[wasm_bindgen]
extern "C" {
    /// See `js/instance.ts`.
    pub type Call;

    /// Appends to the call's list of values. The arguments are views, good only until it returns.
    #[wasm_bindgen(method)]
    pub(super) fn take(this: &Call, tape: &[u8], text: &[u8]);

    #[wasm_bindgen(method)]
    pub(super) fn reset(this: &Call);

    /// Ends the call, with what it answers besides its list.
    #[wasm_bindgen(method)]
    pub(super) fn resolve(this: &Call, extra: JsValue);

    /// The same, for an answer that has been appended to the list.
    #[wasm_bindgen(method, js_name = resolveWithLast)]
    fn resolve_with_last(this: &Call);

    #[wasm_bindgen(method)]
    fn reject(this: &Call, error: JsValue);
}

impl Call {
    pub(super) fn fail(&self, error: &Error) {
        self.reject(serde_wasm_bindgen::to_value(error).unwrap_or_default());
    }

    /// Ends a call that has no list.
    pub(super) fn answer(self, outcome: Result<impl Serialize>) {
        Tape::new(self).finish(outcome.map(|answer| Some(pack(&answer))));
    }
}

impl Tape {
    pub fn finish(mut self, extra: Result<Option<Owned>>) {
        match extra {
            Ok(None) => self.recycle(true).resolve(JsValue::UNDEFINED),
            Ok(Some(extra)) => {
                self.packed(extra.packed());
                self.recycle(true).resolve_with_last();
            }
            Err(error) => self.recycle(false).fail(&error),
        }
    }
}
