//! The epoll instance in which parked threads have registered their descriptors, edge-triggered.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventFlags};
use rustix::io::Errno;

use super::abi::get_descriptor_bit;

const BATCH_SIZE: usize = 64;

/// Sets of descriptor numbers, as masks of [`get_descriptor_bit`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DescriptorMasks {
    pub read: u64,
    pub write: u64,
}

impl DescriptorMasks {
    pub fn intersects(self, other: DescriptorMasks) -> bool {
        self.read & other.read != 0 || self.write & other.write != 0
    }

    pub fn is_empty(self) -> bool {
        self == DescriptorMasks::default()
    }
}

pub struct ReadinessQueue(OwnedFd);

impl ReadinessQueue {
    pub fn create() -> io::Result<ReadinessQueue> {
        Ok(ReadinessQueue(epoll::create(CreateFlags::CLOEXEC)?))
    }

    pub fn get_descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Returns the descriptors that have become ready since the last call.
    pub fn take_ready_descriptors(&self) -> DescriptorMasks {
        let mut ready = DescriptorMasks::default();
        loop {
            let mut buffer = [MaybeUninit::uninit(); BATCH_SIZE];
            let events = match epoll::wait(&self.0, &mut buffer, Some(&Timespec::default())) {
                Ok((events, _)) => events,
                Err(Errno::INTR) => continue,
                Err(_) => return ready,
            };
            for event in events.iter() {
                let flags = event.flags;
                let bit = get_descriptor_bit(event.data.u64());
                if flags != EventFlags::OUT {
                    ready.read |= bit;
                }
                if flags.intersects(EventFlags::OUT | EventFlags::ERR | EventFlags::HUP) {
                    ready.write |= bit;
                }
            }
            if events.len() < BATCH_SIZE {
                return ready;
            }
        }
    }
}
