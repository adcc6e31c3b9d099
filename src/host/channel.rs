//! A channel between threads whose receiving end can be awaited together with other descriptors.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

pub struct ChannelSender<T> {
    messages: mpsc::Sender<T>,
    wakeup_writer: Arc<UnixStream>,
}

pub struct ChannelReceiver<T> {
    messages: mpsc::Receiver<T>,
    wakeup_reader: UnixStream,
    is_closed: bool,
}

pub fn create_channel<T>() -> io::Result<(ChannelSender<T>, ChannelReceiver<T>)> {
    let (wakeup_reader, wakeup_writer) = UnixStream::pair()?;
    wakeup_reader.set_nonblocking(true)?;
    wakeup_writer.set_nonblocking(true)?;
    let (sender, receiver) = mpsc::channel();
    Ok((
        ChannelSender { messages: sender, wakeup_writer: Arc::new(wakeup_writer) },
        ChannelReceiver { messages: receiver, wakeup_reader, is_closed: false },
    ))
}

impl<T> Clone for ChannelSender<T> {
    fn clone(&self) -> Self {
        ChannelSender { messages: self.messages.clone(), wakeup_writer: self.wakeup_writer.clone() }
    }
}

impl<T> ChannelSender<T> {
    /// Drops `message` if the receiver has been dropped.
    pub fn send_message(&self, message: T) {
        if self.messages.send(message).is_ok() {
            // The write fails only if the buffer is full, in which case the reader is already readable.
            _ = (&*self.wakeup_writer).write(&[0]);
        }
    }
}

impl<T> ChannelReceiver<T> {
    /// Returns a descriptor that is readable while a message is pending, and once the channel is closed.
    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakeup_reader.as_fd()
    }

    /// Returns the pending messages without blocking.
    pub fn take_messages(&mut self) -> Vec<T> {
        _ = (&self.wakeup_reader).read(&mut [0; 4096]);
        let mut messages = Vec::new();
        loop {
            match self.messages.try_recv() {
                Ok(message) => messages.push(message),
                Err(error) => {
                    self.is_closed = error == mpsc::TryRecvError::Disconnected;
                    return messages;
                }
            }
        }
    }

    /// Returns whether every sender had been dropped at the last `take_messages`.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }
}
