//! The calls behind `db.sync()`.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;

use super::network::{Fetch, OtherTabs, TokenSource};
use super::runtime::WebRuntime;
use crate::database::Database;
use crate::error;
use crate::kv::lsm::Lsm;
use crate::model::pack::pack;
use crate::model::parse::{self, Arguments};
use crate::model::value::Owned;
use crate::model::{Result, limits};
use crate::sync::{Link, Syncer};

pub struct Syncing {
    pub database: Rc<Database<Lsm>>,
    /// The database's name, if other tabs can open it too.
    pub shared_name: Option<String>,
    /// With the id that JavaScript knows it by. Starting one stops the one before.
    pub current: RefCell<Option<(i64, Rc<Syncer<Lsm>>)>>,
}

fn id(arguments: &mut Arguments<'_>) -> Result<i64> {
    arguments.take("the id").integer(0..=limits::SAFE_INTEGER)
}

impl Syncing {
    pub async fn step(&self, request: &Bytes, tokens: Option<TokenSource>) -> Result<Option<Owned>> {
        let (mut arguments, engine) = (parse::arguments(request)?, &self.database.engine);
        match (arguments.take("the step").str()?, tokens) {
            ("checkAllSent", _) => engine.check_all_sent().await?,
            ("rejected", _) => return Ok(Some(pack(&engine.rejected().await?))),
            ("unsent", _) => {
                let limit =
                    arguments.take("unsent").options(&["limit"])?.parse("limit", |limit| limit.count(0))?;
                return Ok(Some(pack(&engine.unsent(limit.unwrap_or(1000)).await?)));
            }
            ("retry", _) => {
                engine.retry(arguments.take("the table").string()?, id(&mut arguments)? as u64).await?
            }
            ("discard", _) => {
                engine.discard(arguments.take("the table").string()?, id(&mut arguments)? as u64).await?
            }
            ("start", Some(tokens)) => self.start(id(&mut arguments)?, arguments, tokens)?,
            (step, _) => return self.steer(id(&mut arguments)?, step).await,
        }
        Ok(None)
    }

    fn start(&self, id: i64, mut arguments: Arguments<'_>, tokens: TokenSource) -> Result<()> {
        let url = arguments.take("sync").options(&["url", "token"])?.required("url").str()?;
        let link = Link::new(url, Rc::new(Fetch), Rc::new(WebRuntime::new(None)))?;
        self.stop();
        let channel = self.shared_name.as_ref().map(|name| format!("sync {url} {name}"));
        let syncer = Syncer::start(
            self.database.engine.clone(),
            link,
            Rc::new(tokens),
            Rc::new(OtherTabs::new(channel.as_deref())),
        );
        self.current.replace(Some((id, syncer)));
        Ok(())
    }

    pub fn stop(&self) {
        self.current.take().iter().for_each(|(_, syncer)| syncer.stop());
    }

    async fn steer(&self, id: i64, step: &str) -> Result<Option<Owned>> {
        let current = self.current.borrow().clone().filter(|current| current.0 == id);
        let (_, syncer) = current.ok_or_else(|| error!(Closed, "sync has been stopped"))?;
        match step {
            "next" => return Ok(Some(pack(&syncer.next().await?))),
            "run" => syncer.run().await?,
            "nudge" => syncer.nudge(),
            "resign" => syncer.resign(),
            "stop" => self.stop(),
            _ => return Ok(Some(pack(&syncer.status()))),
        }
        Ok(None)
    }
}
