//! Sockets: accepting them, TLS, their time limits, and closing them in good order.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::{Request, State};
use axum::handler::Handler as _;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tower_http::compression::predicate::SizeAbove;
use tower_http::compression::{Compression, CompressionLevel};

use super::http::Handler;
use crate::auth::Peer;

/// A client that takes none of its response for this long is cut off, which frees the response.
const STALL: Duration = Duration::from_secs(30);
const IDLE: Duration = Duration::from_secs(120);
const HEAD_BYTES: usize = 64 << 10;
const CONNECTIONS: usize = 20_000;

pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        #[cfg(unix)]
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

pub fn tls(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain =
        chain.with_context(|| format!("cannot read PEM certificates from {}", certificate.display()))?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .ok()
        .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
    let builder = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config =
        builder.with_single_cert(chain, secret).context("the certificate and the key do not fit")?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// Never returns. Dropping it stops accepting, and leaves the open connections to `connections`.
pub async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    handler: Arc<Handler>,
    connections: &GracefulShutdown,
) {
    // The store needs files too, and must not be the one to find that there are none left.
    let files = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(1024) as usize;
    let room = Arc::new(Semaphore::new(CONNECTIONS.min(files.saturating_sub(1024).max(files / 2))));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((socket, address)) = listener.accept().await else {
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (tls, handler, watcher) = (tls.clone(), handler.clone(), connections.watcher());
        let peer = Peer { address: address.ip(), is_secure: tls.is_some() };
        tokio::spawn(async move {
            let socket = limited(socket);
            match tls {
                None => converse(socket, handler, peer, watcher).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(STALL, Box::pin(tls.accept(socket))).await {
                        Box::pin(converse(stream, handler, peer, watcher)).await
                    }
                }
            }
            drop(place);
        });
    }
}

fn limited(socket: TcpStream) -> std::pin::Pin<Box<TimeoutStream<TcpStream>>> {
    socket.set_nodelay(true).ok();
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(STALL));
    socket.set_read_timeout(Some(10 * IDLE));
    Box::pin(socket)
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: Arc<Handler>,
    peer: Peer,
    watcher: Watcher,
) {
    let handle = move |State(handler): State<Arc<Handler>>, request: Request| async move {
        handler.handle(request, peer).await
    };
    let service = Compression::new(handle.with_state(handler))
        .quality(CompressionLevel::Fastest)
        .compress_when(SizeAbove::new(4096));
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(HEAD_BYTES);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(STALL)
        .max_header_list_size(HEAD_BYTES as u32);
    watcher
        .watch(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)))
        .await
        .ok();
}
