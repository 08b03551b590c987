//! The service with no sockets, and a device's exchanges with it.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use tabletide::auth::{Account, AccountKey, DEV_ACCOUNT, DEV_KEY, Peer, Terms};
use tabletide::kv::lsm::Lsm;
use tabletide::model::runtime::Runtime;
use tabletide::service::{Front, Options, Route, Service, Visit};
use tabletide::sync::wire;

use crate::node::{IS_VERBOSE, Node, seen};
use crate::world::{START_TIME, Tab};

/// Enough for a snapshot and a push. A damaged device may never be done.
const MOST_EXCHANGES: usize = 4;

pub struct Server {
    tab: Rc<Tab>,
    front: Arc<Front>,
    service: Rc<Service<Lsm>>,
}

pub fn key() -> AccountKey {
    AccountKey::parse(DEV_KEY).unwrap()
}

impl Server {
    pub async fn start(node: &Node) -> Option<Self> {
        let front =
            Front::new(Account { name: DEV_ACCOUNT.into(), keys: vec![key()] }, Vec::new(), 1 << 28, 0);
        let (engine, tab) = (node.database.engine.clone(), node.tab.clone());
        let service = seen(Service::start(engine, front.clone(), tab.clone(), Options::default()).await)?;
        Some(Self { tab, front, service })
    }

    /// Gives the response's body.
    pub async fn serve(&self, request: Request<Bytes>) -> Bytes {
        let (head, body) = request.into_parts();
        let (route, now) = (self.front.route(&head), self.tab.now());
        let mut visit = Visit::new(&head, route, Peer { address: [127, 0, 0, 1].into(), is_secure: false });
        let mut response = match route {
            Route::Preflight => self.front.preflight(&head),
            _ => match self.front.admit(head, &mut visit, now) {
                Ok(admitted) => self.service.handle(admitted, body, self.tab.sleep(100.0)).await,
                Err(error) => self.front.refuse(route, &error, now),
            },
        };
        self.front.conclude(&visit, &mut response, (now, 0.0));
        if *IS_VERBOSE && !response.status().is_success() {
            eprintln!("refused: {:?}", response.body());
        }
        response.into_body()
    }

    /// With a token for the account, or for a range of `jobs`.
    pub async fn post(&self, route: wire::Route, body: &[u8], is_confined: bool) -> Bytes {
        let terms = Terms { expires_on: Some(2 * START_TIME), ..Terms::default() };
        let terms = match is_confined {
            true => Terms {
                table: Some("jobs".into()),
                permissions: Some("raud".into()),
                partition: Some("a".into()),
                ..terms
            },
            false => {
                Terms { resource_types: Some("sco".into()), permissions: Some("rwdlacu".into()), ..terms }
            }
        };
        let url = format!("/{DEV_ACCOUNT}{}?{}", route.path(), terms.sign(DEV_ACCOUNT, &key()).unwrap());
        self.serve(Request::post(url).body(body.to_vec().into()).unwrap()).await
    }

    /// Gives each table's requests and responses.
    pub async fn sync(&self, device: &Node) -> Vec<Vec<[Bytes; 2]>> {
        let (engine, mut tables) = (&device.database.engine, Vec::new());
        for backlog in seen(engine.backlogs(true).await).unwrap_or_default() {
            let mut exchanges = Vec::new();
            while exchanges.len() < MOST_EXCHANGES {
                let Some(outgoing) = seen(engine.outgoing(backlog.id, 1 << 16).await) else { break };
                let request = wire::encode(&outgoing.request);
                let body = self.post(wire::Route::Sync, &request, false).await;
                let Some(response) = seen(wire::decode(&body)) else { break };
                exchanges.push([request.into(), body]);
                if seen(engine.install(outgoing, response).await).is_none_or(|it| it.is_complete) {
                    break;
                }
            }
            tables.push(exchanges);
        }
        tables
    }
}
