//! The memory file that holds the runtime's image and the state shared with it.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::{self, NonNull};

use rustix::fs::{MemfdFlags, memfd_create};

use super::abi::{IMAGE_SIZE, SHARED_SIZE, SharedState};

const RUNTIME_IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.bin"));
const _: () = assert!(RUNTIME_IMAGE.len() as u64 <= IMAGE_SIZE);

pub struct SharedMemory {
    file: File,
    state: NonNull<SharedState>,
}

impl SharedMemory {
    /// The state starts with every field zero.
    pub fn create() -> io::Result<SharedMemory> {
        let mut file = File::from(memfd_create("gsmrig-virtual-time", MemfdFlags::CLOEXEC)?);
        file.write_all(RUNTIME_IMAGE)?;
        file.set_len(IMAGE_SIZE + SHARED_SIZE)?;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: this creates a new mapping at an address that the kernel picks, within the file's length.
        let address = unsafe {
            libc::mmap(
                ptr::null_mut(),
                SHARED_SIZE as usize,
                protection,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                IMAGE_SIZE as i64,
            )
        };
        match NonNull::new(address.cast()) {
            Some(state) if address != libc::MAP_FAILED => Ok(SharedMemory { file, state }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn get_descriptor(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Deref for SharedMemory {
    type Target = SharedState;

    fn deref(&self) -> &SharedState {
        // SAFETY: the mapping is page-aligned and lasts until `drop`. Every field is an atomic, so the writes of
        // traced processes are no data race.
        unsafe { self.state.as_ref() }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: this is the mapping from `create`, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.state.as_ptr().cast(), SHARED_SIZE as usize) };
    }
}
