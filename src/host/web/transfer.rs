//! The calls behind `import` and `export`. See `js/transfer.ts`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use tokio::sync::Mutex;
use wasm_bindgen::prelude::*;

use super::call::Call;
use super::remote::Connection;
use super::tape::Tape;
use super::{executor, local::Database};
use crate::error;
use crate::model::pack::pack;
use crate::model::parse::{self, Input};
use crate::model::value::{Owned, Value};
use crate::model::{Result, limits};
use crate::transfer::{Export, Import, Port};

enum Job {
    Export(Export),
    Import(Import),
}

pub struct Transfers {
    port: Rc<dyn Port>,
    jobs: RefCell<BTreeMap<i64, Rc<Mutex<Job>>>>,
}

#[wasm_bindgen]
impl Database {
    #[wasm_bindgen(js_name = runTransfer)]
    pub fn run_transfer(&self, request: Vec<u8>, call: Call) {
        self.transfers.clone().run(request, call);
    }
}

#[wasm_bindgen]
impl Connection {
    #[wasm_bindgen(js_name = runTransfer)]
    pub fn run_transfer(&self, request: Vec<u8>, call: Call) {
        self.transfers.clone().run(request, call);
    }
}

impl Transfers {
    pub fn new(port: Rc<dyn Port>) -> Rc<Self> {
        Rc::new(Self { port, jobs: RefCell::default() })
    }

    fn run(self: Rc<Self>, request: Vec<u8>, call: Call) {
        executor::start(Box::pin(async move {
            let answer = self.step(&request.into()).await;
            Tape::new(call).finish(answer);
        }));
    }

    async fn step(&self, request: &Bytes) -> Result<Option<Owned>> {
        let mut arguments = parse::arguments(request)?;
        let (step, id) =
            (arguments.take("the step").str()?, arguments.take("the id").integer(0..=limits::SAFE_INTEGER)?);
        if let "export" | "import" = step {
            let table = Some(arguments.take("the table's name")).filter(|name| !name.is_absent());
            let (port, table, options) =
                (self.port.clone(), table.map(Input::str).transpose()?, arguments.take(step));
            let job = match step {
                "export" => Job::Export(Export::start(port, table, options).await?),
                _ => Job::Import(Import::start(port, table, options).await?),
            };
            self.jobs.borrow_mut().insert(id, Rc::new(Mutex::new(job)));
            return Ok(None);
        }
        let job = self.jobs.borrow().get(&id).cloned();
        let job =
            job.ok_or_else(|| error!(OutcomeUnknown, "the engine was replaced during an import or export"))?;
        let answer = match (&mut *job.lock().await, step, arguments.take("the chunk").value()) {
            (Job::Export(export), "next", _) => export.next().await.map(|chunk| {
                let fields = [("chunk", Value::Binary(&chunk?).into()), ("progress", pack(&export.progress))];
                Some(Owned::object(fields))
            }),
            (Job::Import(import), "feed", Value::Binary(chunk)) => {
                return import.feed(chunk).await.map(|()| Some(pack(&import.progress)));
            }
            (Job::Import(import), "end", _) => {
                return Ok(import.end().await?.map(|imported| pack(&imported)));
            }
            (Job::Import(import), ..) => import.cancel().await.map(|()| None),
            (Job::Export(_), ..) => Ok(None),
        };
        if !matches!(answer, Ok(Some(_))) {
            self.jobs.borrow_mut().remove(&id);
        }
        answer
    }
}
