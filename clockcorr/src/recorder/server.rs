//! The HTTP server from which Prometheus scrapes the `/metrics` of `watch`. It has a thread of its own,
//! so that no client can hold up sampling.

use std::{
    collections::VecDeque, convert::Infallible, future::ready, net::SocketAddr, sync::Arc,
    time::Duration,
};

use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

use super::signals;
use crate::base::{
    Result,
    error::{At, Place, RecorderError},
};

const MAX_REQUEST_BYTES: usize = 8192;
const MAX_HEADERS: usize = 64;
/// How long a connection may last. Each serves one request.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// A connection beyond this number closes the oldest one, so that idle clients cannot lock a scraper
/// out.
const MAX_CONNECTIONS: usize = 16;
/// While file descriptors are short, `accept` fails at once. Without this pause the loop would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Listens on `address`, and answers with the latest of `metrics`. Returns the bound address, which
/// shows the port if the kernel chose it.
pub fn start(address: &str, metrics: watch::Receiver<Arc<str>>) -> Result<SocketAddr> {
    // Prometheus's own programs take ":9090" for every interface.
    let address = if address.starts_with(':') {
        format!("0.0.0.0{address}")
    } else {
        address.to_owned()
    };
    let listener = std::net::TcpListener::bind(&address)
        .map_err(|cause| RecorderError::Listen { address, cause })?;
    listener.set_nonblocking(true)?;
    let bound = listener.local_addr()?;
    let runtime = signals::runtime()?;
    let listener = {
        let _inside = runtime.enter();
        TcpListener::from_std(listener)?
    };
    std::thread::Builder::new()
        .spawn(move || runtime.block_on(accept(listener, metrics)))
        .at(|| Place::cannot("start", "the server's thread"))?;
    Ok(bound)
}

async fn accept(listener: TcpListener, metrics: watch::Receiver<Arc<str>>) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(serve(stream, metrics.clone())));
        tokio::task::yield_now().await;
    }
}

async fn serve(stream: TcpStream, metrics: watch::Receiver<Arc<str>>) {
    let service =
        service_fn(|request| ready(Ok::<_, Infallible>(answer(&request, &metrics.borrow()))));
    let connection = http1::Builder::new()
        .max_buf_size(MAX_REQUEST_BYTES)
        .max_headers(MAX_HEADERS)
        .keep_alive(false)
        .half_close(true)
        .title_case_headers(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    // A client that is slow or speaks nonsense is dropped, and nothing is logged.
    let _ = tokio::time::timeout(TIME_LIMIT, connection).await;
}

fn answer(request: &Request<Incoming>, metrics: &str) -> Response<String> {
    const DIRECTIONS: &str = "The metrics are at GET /metrics.\n";
    let (status, body) = if ![Method::GET, Method::HEAD].contains(request.method()) {
        (StatusCode::METHOD_NOT_ALLOWED, DIRECTIONS)
    } else if request.uri().path() == "/metrics" {
        (StatusCode::OK, metrics)
    } else {
        (StatusCode::NOT_FOUND, DIRECTIONS)
    };
    let mut response = Response::new(body.to_owned());
    *response.status_mut() = status;
    let text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, text);
    response
}
