//! Serves `/metrics` from a thread of its own, so that no client can hold up sampling.

use std::{
    collections::VecDeque,
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
};

use super::signals;

const MAX_REQUEST_BYTES: usize = 8192;
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// One more than this drops the oldest, so idle clients cannot lock a scraper out.
const MAX_CONNECTIONS: usize = 16;

/// Listens on `address`, and answers with the latest of `metrics`. Returns the address that it got.
pub fn start(address: &str, metrics: watch::Receiver<Arc<str>>) -> Result<SocketAddr> {
    // Prometheus's own programs take ":9090" for every interface.
    let address = if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
    let listener = TcpListener::bind(&address)
        .with_context(|| format!("cannot listen on {address} (an address looks like 127.0.0.1:9797)"))?;
    listener.set_nonblocking(true)?;
    let bound = listener.local_addr()?;
    let runtime = signals::runtime()?;
    let listener = {
        let _inside = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    let serve = async move {
        let mut connections = VecDeque::<tokio::task::JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            connections
                .push_back(tokio::spawn(tokio::time::timeout(TIME_LIMIT, answer(stream, metrics.clone()))));
            if connections.len() > MAX_CONNECTIONS {
                connections.pop_front().inspect(tokio::task::JoinHandle::abort);
            }
            tokio::task::yield_now().await;
        }
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(serve))?;
    Ok(bound)
}

async fn answer(mut stream: TcpStream, metrics: watch::Receiver<Arc<str>>) -> io::Result<()> {
    let (mut bytes, mut filled) = (vec![0; MAX_REQUEST_BYTES], 0);
    let (status, wants_body) = loop {
        let read = stream.read(&mut bytes[filled..]).await?;
        filled += read;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        let status = match request.parse(&bytes[..filled]) {
            Ok(httparse::Status::Complete(_)) if !matches!(request.method, Some("GET" | "HEAD")) => {
                "405 Method Not Allowed"
            }
            Ok(httparse::Status::Complete(_))
                if request.path.and_then(|path| path.split('?').next()) == Some("/metrics") =>
            {
                "200 OK"
            }
            Ok(httparse::Status::Complete(_)) => "404 Not Found",
            Ok(httparse::Status::Partial) if filled == MAX_REQUEST_BYTES => {
                "431 Request Header Fields Too Large"
            }
            Ok(httparse::Status::Partial) if read > 0 => continue,
            _ => "400 Bad Request",
        };
        break (status, request.method != Some("HEAD"));
    };
    let body = if status == "200 OK" {
        metrics.borrow().clone()
    } else {
        "The metrics are at GET /metrics.\n".into()
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all([head.as_str(), if wants_body { &body } else { "" }].concat().as_bytes()).await?;
    stream.shutdown().await
}
