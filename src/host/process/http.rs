//! One HTTP request to a program on this machine.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use crate::config::target_file::parse_loopback_url;

const TIMEOUT: Duration = Duration::from_secs(2);

pub fn connect_to_port(port: u16) -> io::Result<TcpStream> {
    TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), TIMEOUT)
}

/// Sends a GET, or a POST if `body` has a content type and content. The caller reads the response from the stream.
pub fn send_request(url: &str, body: Option<(&str, String)>) -> io::Result<TcpStream> {
    let (port, path) = parse_loopback_url(url).ok_or(io::ErrorKind::InvalidInput)?;
    let head = format!("{path} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n");
    let request = match body {
        Some((content_type, content)) => {
            format!("POST {head}Content-Type: {content_type}\r\nContent-Length: {}\r\n\r\n{content}", content.len())
        }
        None => format!("GET {head}\r\n"),
    };
    let mut stream = connect_to_port(port)?;
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(request.as_bytes())?;
    Ok(stream)
}

pub fn is_success(status_line: &str) -> bool {
    status_line.starts_with("HTTP/") && status_line.split(' ').nth(1).is_some_and(|code| code.starts_with('2'))
}
