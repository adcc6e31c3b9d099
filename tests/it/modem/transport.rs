//! The scripted modem's side of a pseudo-terminal or TCP connection.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransportKind {
    Pty,
    Tcp,
}

enum Socket {
    /// The terminal is held open, so that it is not hung up between clients.
    Pty {
        directory: TempDir,
        terminal: Option<OwnedFd>,
    },
    Tcp(TcpListener),
}

pub struct TestTransport {
    socket: Socket,
    stream: Option<File>,
}

fn is_ready(fd: impl AsFd, flags: PollFlags, millis: i64) -> bool {
    poll(&mut [PollFd::new(&fd, flags)], Some(&Timespec { tv_sec: 0, tv_nsec: millis * 1_000_000 })) == Ok(1)
}

impl TestTransport {
    /// Also returns the port's name.
    pub fn open(transport_kind: TransportKind) -> (TestTransport, String) {
        let (port, socket) = if transport_kind == TransportKind::Pty {
            let directory = TempDir::new().unwrap();
            (directory.path().join("modem").display().to_string(), Socket::Pty { directory, terminal: None })
        } else {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            (format!("tcp://{}", listener.local_addr().unwrap()), Socket::Tcp(listener))
        };
        let mut transport = TestTransport { socket, stream: None };
        transport.plug_port();
        (transport, port)
    }

    pub fn plug_port(&mut self) {
        let Socket::Pty { directory, terminal } = &mut self.socket else { return };
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname(&master, []).unwrap().into_string().unwrap();
        let opened = rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        let mut settings = tcgetattr(&opened).unwrap();
        settings.make_raw();
        tcsetattr(&opened, OptionalActions::Now, &settings).unwrap();
        symlink(name, directory.path().join("modem")).unwrap();
        *terminal = Some(opened);
        self.connect(master);
    }

    /// Removes the symbolic link first, since the terminal's number may be reused.
    pub fn unplug_port(&mut self) {
        if let Socket::Pty { directory, terminal } = &mut self.socket {
            fs::remove_file(directory.path().join("modem")).unwrap();
            *terminal = None;
        }
        self.stream = None;
    }

    fn connect(&mut self, stream: OwnedFd) {
        rustix::io::ioctl_fionbio(&stream, true).unwrap();
        self.stream = Some(stream.into());
    }

    /// Returns the input that arrives within 5 ms.
    pub fn read(&mut self) -> Vec<u8> {
        let mut buffer = [0; 1024];
        match (&mut self.stream, &self.socket) {
            (Some(stream), _) if is_ready(&*stream, PollFlags::IN, 5) => match stream.read(&mut buffer) {
                Ok(count @ 1..) => return buffer[..count].to_vec(),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => self.stream = None,
            },
            (None, Socket::Tcp(listener)) if is_ready(listener, PollFlags::IN, 5) => {
                let (stream, _) = listener.accept().unwrap();
                stream.set_nodelay(true).unwrap();
                self.connect(stream.into());
            }
            _ => {}
        }
        Vec::new()
    }

    /// Drops the bytes if the buffer stays full for 200 ms, as a serial line does without a reader.
    pub fn write(&mut self, mut bytes: &[u8]) {
        while let Some(stream) =
            self.stream.as_mut().filter(|stream| !bytes.is_empty() && is_ready(stream, PollFlags::OUT, 200))
        {
            match stream.write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(_) => return,
            }
        }
    }
}
