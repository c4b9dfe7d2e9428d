//! A file that other processes change while it is mapped.

use memmap2::{Advice, MmapOptions, MmapRaw};
use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU8, Ordering::Relaxed};

/// An atomic integer: valid for any bits, and sound to share with another process.
pub trait Word {}
impl Word for AtomicU8 {}
impl Word for AtomicI32 {}
impl Word for AtomicI64 {}

struct Memory(ManuallyDrop<MmapRaw>);

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it is mapped from the file's start, and this was its last user. An empty file's mapping has one byte.
        unsafe { aconn_base::os::unmap(self.0.as_mut_ptr().cast(), self.0.len().max(1)) };
    }
}

#[derive(Clone)]
pub struct Mapping {
    memory: Arc<Memory>,
    /// The mapped file's device and inode.
    file: Option<(u64, u64)>,
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

impl Mapping {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(&File::options().read(true).write(true).open(path)?)
    }

    pub fn of(file: &File) -> io::Result<Self> {
        let memory = Memory(ManuallyDrop::new(MmapOptions::new().map_raw(file)?));
        Ok(Self { memory: memory.into(), file: Some(identity(&file.metadata()?)) })
    }

    pub fn anonymous(length: usize) -> Self {
        let memory = MmapOptions::new().len(length).map_anon().expect("a few pages of memory");
        Self { memory: Memory(ManuallyDrop::new(memory.into())).into(), file: None }
    }

    /// Zeroed memory that no other process sees. It has its pages at once, so that no write waits for one.
    pub(crate) fn private(length: usize) -> io::Result<Self> {
        let memory = MmapOptions::new().len(length).populate().map_anon()?;
        Ok(Self { memory: Memory(ManuallyDrop::new(memory.into())).into(), file: None })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.memory.0.len()
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.memory.0.as_mut_ptr()
    }

    pub fn inode(&self) -> u64 {
        self.file.map_or(0, |(_, inode)| inode)
    }

    /// Whether `path` still names the mapped file.
    pub fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|now| self.file == Some(identity(&now)))
    }

    #[inline]
    pub fn at<W: Word>(&self, offset: usize) -> &W {
        assert!(offset.is_multiple_of(size_of::<W>()) && offset < self.len() && size_of::<W>() <= self.len() - offset);
        // SAFETY: in bounds and aligned, as just checked; a Word is valid for any bits.
        unsafe { &*self.base().add(offset).cast() }
    }

    pub fn copy(&self, offset: usize, length: usize) -> Vec<u8> {
        (offset..offset + length).map(|offset| self.at::<AtomicU8>(offset).load(Relaxed)).collect()
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        (offset..).zip(bytes).for_each(|(offset, &byte)| self.at::<AtomicU8>(offset).store(byte, Relaxed));
    }

    /// Gives the pages storage now. Touching one on a full file system would be a SIGBUS; this is an error.
    pub fn prefault(&self, range: Range<usize>, for_writing: bool) -> io::Result<()> {
        // Anonymous memory has no file system to fill.
        if self.file.is_none() {
            return Ok(());
        }
        let advice = if for_writing { Advice::PopulateWrite } else { Advice::PopulateRead };
        match self.memory.0.advise_range(advice, range.start, range.len()) {
            // Linux before 5.14 has no such advice.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            result => result,
        }
    }
}
