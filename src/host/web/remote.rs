//! `connect()` and `signSas()`.

use std::rc::Rc;

use bytes::Bytes;
use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::call::Call;
use super::executor;
use super::network::{Fetch, TokenSource};
use super::runtime::WebRuntime;
use super::tape::Tape;
use crate::auth::{AccountKey, Terms};
use crate::model::codec::Reader;
use crate::model::pack::Writer;
use crate::model::runtime::Runtime;
use crate::model::value::{Owned, Packed};
use crate::model::{Result, parse};
use crate::sync::wire::Answer;
use crate::sync::{Link, Proof, Remote, Wallet};
use crate::{bail, error};

#[wasm_bindgen(js_name = signSas)]
pub fn sign_sas(options: Vec<u8>, call: Call) {
    let sign = |options: &Bytes| {
        Terms::sign_call(parse::arguments(options)?.take("signSas"), WebRuntime::new(None).now())
    };
    call.answer(sign(&options.into()));
}

#[wasm_bindgen]
pub struct Connection {
    remote: Rc<Remote>,
    #[cfg(feature = "full")]
    pub(super) transfers: Rc<super::transfer::Transfers>,
}

#[wasm_bindgen]
impl Connection {
    /// Resolves `call` with a `Connection`. `arguments` are those of the public `connect`, packed.
    pub fn open(arguments: Vec<u8>, tokens: Option<TokenSource>, now: Option<Function>, call: Call) {
        executor::start(Box::pin(async move {
            match connect(&arguments.into(), tokens, now).await {
                Ok(remote) => call.resolve(
                    Connection {
                        #[cfg(feature = "full")]
                        transfers: super::transfer::Transfers::new(remote.clone()),
                        remote,
                    }
                    .into(),
                ),
                Err(error) => call.fail(&error),
            }
        }));
    }

    pub fn run(&self, request: Vec<u8>, call: Call) {
        let remote = self.remote.clone();
        executor::start(async move {
            let (answer, mut tape) = (remote.call(request.into()).await, Tape::new(call));
            let extra = answer.and_then(|answer| unpack(answer, &mut tape));
            tape.finish(extra);
        });
    }
}

fn unpack(Answer { values, extra, .. }: Answer, tape: &mut Tape) -> Result<Option<Owned>> {
    let mut reader = Reader(&values);
    while !reader.0.is_empty() {
        let value = Packed::read(&mut reader).and_then(|value| Packed::verify(value.0).ok());
        tape.packed(value.ok_or_else(|| error!(Unreachable, "the server's answer is garbled"))?);
        tape.end_item()?;
    }
    Ok(extra)
}

async fn connect(
    arguments: &Bytes,
    tokens: Option<TokenSource>,
    now: Option<Function>,
) -> Result<Rc<Remote>> {
    let mut arguments = parse::arguments(arguments)?;
    let link = Link::new(arguments.take("the url").str()?, Rc::new(Fetch), Rc::new(WebRuntime::new(None)))?;
    let options = arguments.take("connect").options(&["token", "account", "key", "tables", "now", "wasm"])?;
    options.parse("tables", parse::tables)?;
    let wallet = match (tokens, options.get("account").or(options.get("key"))) {
        (Some(tokens), None) => Wallet::new("", Rc::new(tokens)),
        (None, Some(_)) => {
            let key = Box::new(AccountKey::parse(options.required("key").str()?)?);
            Wallet::holding(Proof::Key { account: options.required("account").string()?, key })
        }
        _ => bail!(InvalidArgument, "connect needs either a token, or an account and its key"),
    };
    let clock = now.map(|now| Rc::new(WebRuntime::new(Some(now))) as Rc<dyn Runtime>);
    let remote = Remote::connect(link, wallet, clock).await?;
    if let Some(tables) = options.get("tables") {
        remote.call(Owned::array([Owned::text("declare"), tables.owned()]).0).await?;
    }
    Ok(remote)
}
