//! A client of `connect()` that may do anything.

use std::rc::Rc;

use serde_json::{Value as Json, json};
use tabletide::auth::DEV_ACCOUNT;
use tabletide::model::value::{Owned, Value};
use tabletide::model::{Result, parse};
use tabletide::sync::{Link, Proof, Remote, Wallet};
use tabletide::transfer::archive::{Kind, Piece, Unframer};
use tabletide::transfer::{Export, Import};

use super::network::{Connection, URL, Wire, key};
use crate::support::{Tab, pack, unpack};

async fn drain(mut export: Export, pause: impl AsyncFn()) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    while let Some(chunk) = export.next().await? {
        file.extend(chunk);
        pause().await;
    }
    Ok(file)
}

pub struct Owner(Rc<Remote>);

impl Owner {
    pub async fn connect(tab: &Rc<Tab>, wire: &Rc<Wire>) -> Self {
        let network = Connection { wire: wire.clone(), is_offline: Rc::default() };
        let link = Link::new(URL, Rc::new(network), tab.clone()).unwrap();
        let wallet = Wallet::holding(Proof::Key { account: DEV_ACCOUNT.into(), key: key().into() });
        Self(Remote::connect(link, wallet, None).await.unwrap())
    }

    /// Gives the rows, and the rest of the answer.
    pub async fn call(&self, request: Json) -> Result<(Json, Json)> {
        let answer = self.0.call(pack(&request).0).await?;
        let rows = unpack(Owned::array_of_encoded(&answer.values).value());
        Ok((rows, answer.extra.map(|extra| unpack(extra.value())).into()))
    }

    /// `pause` runs after each piece.
    pub async fn export(&self, table: &str, pause: impl AsyncFn()) -> Result<Vec<u8>> {
        let options = pack(&json!([{ "tables": [table] }]));
        drain(Export::start(self.0.clone(), None, parse::arguments(&options.0)?.take("")).await?, pause).await
    }

    pub async fn import(&self, file: &[u8]) -> Result<u64> {
        let options = pack(&json!([{}]));
        let mut import = Import::start(self.0.clone(), None, parse::arguments(&options.0)?.take("")).await?;
        import.feed(file).await?;
        Ok(import.end().await?.unwrap().rows)
    }

    /// The calls that restore a backup.
    pub async fn back_up(&self) -> Vec<Owned> {
        let mut file = Unframer::new(Kind::Backup);
        file.feed(&drain(Export::backup(self.0.clone()), async || {}).await.unwrap());
        let pieces = std::iter::from_fn(|| match file.next_piece().unwrap() {
            Some(Piece::Entries(entries)) => Some(entries),
            _ => None,
        });
        let call = |(number, entries): (i64, bytes::Bytes)| {
            Owned::array([
                Owned::text("restore"),
                Value::integer(number).into(),
                Value::Binary(&entries).into(),
            ])
        };
        (0..).zip(pieces.chain([Default::default()])).map(call).collect()
    }

    pub async fn restore(&self, calls: &[Owned]) {
        for call in calls {
            self.0.call(call.0.clone()).await.unwrap();
        }
    }
}
