//! A read-only HTTP server. Each client has its own thread, size limit and deadline, so none can block another.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::base::limits;
use crate::host::cancel::CancelToken;

const HEADERS_MAX: usize = 64;
/// Applies after an error such as `EMFILE`.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
/// Closing a socket with unread input resets the connection, which could discard the response.
const LINGER_TIMEOUT: Duration = Duration::from_millis(250);
const LINGER_BYTES: u64 = 1 << 20;
const COMMON_HEADERS: &str = "Connection: close\r\nCache-Control: no-store\r\nAllow: GET, HEAD\r\n\
    X-Content-Type-Options: nosniff\r\nReferrer-Policy: no-referrer\r\nCross-Origin-Resource-Policy: same-origin\r\n\
    Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'; img-src data:\r\n";

pub struct Response {
    status: &'static str,
    content_type: &'static str,
    body: String,
}

impl Response {
    pub fn from_content(content_type: &'static str, body: String) -> Response {
        Response { status: "200 OK", content_type, body }
    }

    pub fn from_error(status: &'static str, message: &str) -> Response {
        Response { status, content_type: "text/plain; charset=utf-8", body: format!("{message}\n") }
    }

    fn into_text(self, includes_body: bool) -> String {
        let Response { status, content_type, body } = self;
        let length = body.len();
        let body = if includes_body { body.as_str() } else { "" };
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n{COMMON_HEADERS}\r\n{body}"
        )
    }
}

pub trait RequestHandler: Send + Sync + 'static {
    /// Returns whether the configuration allows `host_name` in the `Host` header.
    fn is_host_listed(&self, host_name: &str) -> bool;

    fn handle_get(&self, path: &str) -> Response;
}

/// Dropping the server closes its listening socket.
pub struct HttpServer {
    pub address: SocketAddr,
    cancel_token: CancelToken,
    accept_thread: Option<JoinHandle<()>>,
}

impl HttpServer {
    pub fn start_listening(address: SocketAddr, handler: Arc<dyn RequestHandler>) -> io::Result<HttpServer> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let cancel_token = CancelToken::new()?;
        let thread_token = cancel_token.clone();
        let accept_thread = thread::Builder::new().spawn(move || accept_clients(&listener, &thread_token, &handler))?;
        Ok(HttpServer { address, cancel_token, accept_thread: Some(accept_thread) })
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.cancel_token.cancel();
        _ = self.accept_thread.take().map(JoinHandle::join);
    }
}

fn accept_clients(listener: &TcpListener, cancel_token: &CancelToken, handler: &Arc<dyn RequestHandler>) {
    let mut clients = VecDeque::<Weak<TcpStream>>::new();
    while !cancel_token.is_cancelled() {
        match listener.accept() {
            Ok((stream, _)) => {
                clients.retain(|client| client.strong_count() > 0);
                // A normal request completes quickly, so the oldest connection is evicted.
                if clients.len() >= limits::HTTP_CLIENTS
                    && let Some(oldest) = clients.pop_front().and_then(|oldest| oldest.upgrade())
                {
                    _ = oldest.shutdown(Shutdown::Both);
                }
                let stream = Arc::new(stream);
                let handler = handler.clone();
                clients.push_back(Arc::downgrade(&stream));
                _ = thread::Builder::new().spawn(move || serve_client(&stream, &*handler));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => cancel_token.wait_until_readable(listener),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                thread::sleep(ACCEPT_RETRY_DELAY);
            }
        }
    }
}

/// A stream whose reads and writes share one deadline, which a slow peer cannot extend.
struct DeadlineStream<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl DeadlineStream<'_> {
    fn new(stream: &TcpStream, timeout: Duration) -> DeadlineStream<'_> {
        DeadlineStream { stream, deadline: Instant::now() + timeout }
    }

    fn get_remaining_time(&self) -> io::Result<Duration> {
        self.deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut.into())
    }
}

impl Read for DeadlineStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(self.get_remaining_time()?))?;
        self.stream.read(buffer)
    }
}

impl Write for DeadlineStream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(self.get_remaining_time()?))?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn serve_client(stream: &TcpStream, handler: &dyn RequestHandler) -> io::Result<()> {
    let mut input = DeadlineStream::new(stream, Duration::from_secs(limits::HTTP_REQUEST_SECONDS));
    let mut buffer = vec![0; limits::HTTP_REQUEST_BYTES];
    let mut length = 0;
    let response = loop {
        match input.read(&mut buffer[length..]) {
            Ok(0) => return Ok(()),
            Ok(byte_count) => length += byte_count,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(_) => break Response::from_error("408 Request Timeout", "the request timed out"),
        }
        let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..length]) {
            Ok(httparse::Status::Complete(_)) => break handle_request(&request, handler),
            Ok(httparse::Status::Partial) if length < buffer.len() => {}
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                break Response::from_error("431 Request Header Fields Too Large", "the request is too large");
            }
            Err(_) => break Response::from_error("400 Bad Request", "this is not an HTTP/1 request"),
        }
    };
    let text = response.into_text(!buffer.starts_with(b"HEAD "));
    DeadlineStream::new(stream, Duration::from_secs(limits::HTTP_RESPONSE_SECONDS)).write_all(text.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut DeadlineStream::new(stream, LINGER_TIMEOUT).take(LINGER_BYTES), &mut io::sink()).map(drop)
}

fn handle_request(request: &httparse::Request<'_, '_>, handler: &dyn RequestHandler) -> Response {
    let mut host_headers = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host"));
    if !host_headers.all(|header| is_host_allowed(&String::from_utf8_lossy(header.value), handler)) {
        let message = "unknown host name: use localhost or an IP address, or add it to `hosts` under [daemon]";
        return Response::from_error("403 Forbidden", message);
    }
    let path = request.path.and_then(|target| target.split('?').next()).unwrap_or_default();
    match request.method {
        Some("GET" | "HEAD") => handler.handle_get(path),
        _ => Response::from_error("405 Method Not Allowed", "only GET and HEAD are allowed"),
    }
}

/// Prevents DNS rebinding, with which a web site could read the page through its visitor's browser.
fn is_host_allowed(host: &str, handler: &dyn RequestHandler) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    let name = name.trim_end_matches('.');
    name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || name.eq_ignore_ascii_case("localhost")
        || handler.is_host_listed(name)
}
