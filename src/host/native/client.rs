//! How a command reaches a running server.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::endpoint::Endpoint;
use super::runtime::NativeRuntime;
use crate::model::runtime::Task;
use crate::sync::{HttpRequest, HttpResponse, Link, Network, Remote, Wallet};

#[derive(clap::Args)]
pub struct Client {
    /// A connection string, or an account's URL with a SAS
    #[arg(
        long,
        value_name = "ENDPOINT",
        env = "TABLETIDE_ENDPOINT",
        hide_env_values = true,
        required_unless_present = "dev"
    )]
    endpoint: Option<String>,
    /// Talks to the development server
    #[arg(long)]
    dev: bool,
}

impl Client {
    pub fn at(endpoint: Option<String>) -> Self {
        Self { endpoint, dev: false }
    }

    pub fn run(&self, session: impl AsyncFnOnce(Rc<Remote>) -> Result<()>) -> Result<()> {
        let given = self.endpoint.as_deref().filter(|_| !self.dev).unwrap_or("UseDevelopmentStorage=true");
        let Endpoint { url, proof, client, .. } =
            Endpoint::parse(given, 1).context("cannot use --endpoint")?;
        let session = async {
            let link = Link::new(&url, Rc::new(Http(client)), Rc::new(NativeRuntime::default()))?;
            session(Remote::connect(link, Wallet::holding(proof), None).await?).await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        tokio::task::LocalSet::new().block_on(&runtime, session)
    }
}

struct Http(reqwest::Client);

impl Network for Http {
    fn post(
        &self,
        HttpRequest { url, headers, body, is_arriving }: HttpRequest,
    ) -> Task<'static, Result<HttpResponse, String>> {
        let request = headers
            .into_iter()
            .fold(self.0.post(url).body(body), |request, (name, value)| request.header(name, value));
        let exchange = async move {
            let (mut response, mut body) = (request.send().await?, Vec::new());
            while let Some(chunk) = response.chunk().await? {
                body.extend(chunk);
                is_arriving.set(true);
            }
            let retry_after = crate::service::text_of(response.headers(), "retry-after").map(str::to_owned);
            Ok(HttpResponse { status: response.status().as_u16(), retry_after, body: body.into() })
        };
        Box::pin(async { exchange.await.map_err(|cause: reqwest::Error| cause.without_url().to_string()) })
    }
}
