//! An append-only file of lines. A new line is never joined to a partly written one.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    mem,
    path::{self, Path},
};

#[derive(Debug)]
pub(crate) struct LineFile<F = File> {
    file: F,
    /// The file's length after our last write. If it differs now, something else has changed the
    /// file.
    length: u64,
    /// What a failed write left out of its last line.
    rest_of_line: Vec<u8>,
}

impl LineFile {
    /// Creates the file and its folders if they are missing, and syncs so that they survive a power
    /// cut.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let path = path::absolute(path)?;
        let new_folders = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().read(true).append(true).create(true).open(&path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is no regular file; for a pipe, use a `stdout` sink"));
        }
        if cfg!(unix) && metadata.len() == 0 {
            for folder in fs::canonicalize(&path)?.ancestors().skip(1).take(1 + new_folders) {
                File::open(folder)?.sync_all()?;
            }
        }
        Ok(Self { file, length: 0, rest_of_line: Vec::new() })
    }

    /// Appends whole lines.
    pub(crate) fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        // Without the lock, another sink's unfinished write would look like a half line. A failure
        // is ignored, since not every file system has locks.
        let _ = self.file.lock();
        let written = self.finish_line().and_then(|()| self.write(lines));
        let _ = self.file.unlock();
        written
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        if self.is_deleted() { Err(io::Error::other("the file was deleted")) } else { Ok(()) }
    }

    /// Writes to a deleted file succeed, and are lost when it is closed.
    pub(super) fn is_deleted(&self) -> bool {
        cfg_select! {
            unix => self.file.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) == 0),
            _ => false,
        }
    }
}

impl<F: Read + Write + Seek> LineFile<F> {
    /// Completes our own half line, or ends any other with a newline. Nothing is ever cut off,
    /// since the bytes may be another writer's.
    fn finish_line(&mut self) -> io::Result<()> {
        let length = self.file.seek(SeekFrom::End(0))?;
        if length != self.length {
            let mut last = [b'\n'];
            if length > 0 {
                self.file.seek(SeekFrom::End(-1))?;
                self.file.read_exact(&mut last)?;
            }
            self.rest_of_line = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
            self.length = length;
        }
        let rest = mem::take(&mut self.rest_of_line);
        let (count, result) = self.write_counted(&rest);
        self.rest_of_line = rest[count..].into();
        result
    }

    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let (count, result) = self.write_counted(lines);
        let (written, unwritten) = lines.split_at(count);
        if written.last().is_some_and(|last| *last != b'\n') {
            let rest = unwritten.split_inclusive(|byte| *byte == b'\n').next();
            self.rest_of_line = rest.unwrap_or_default().into();
        }
        result
    }

    /// Like `write_all`, and also says how far it got.
    fn write_counted(&mut self, bytes: &[u8]) -> (usize, io::Result<()>) {
        let mut count = 0;
        while count < bytes.len() {
            match self.file.write(&bytes[count..]) {
                Ok(0) => return (count, Err(ErrorKind::WriteZero.into())),
                Ok(more) => (count, self.length) = (count + more, self.length + more as u64),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return (count, Err(error)),
            }
        }
        (count, Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    /// A file on a disk that has room for so many more bytes, and takes at most three at once.
    struct Disk(Cursor<Vec<u8>>, usize);

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let count = bytes.len().min(self.1).min(3);
            self.1 -= count;
            self.0.get_mut().extend(&bytes[..count]);
            if count == 0 { Err(ErrorKind::StorageFull.into()) } else { Ok(count) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl Read for Disk {
        fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
            self.0.read(bytes)
        }
    }

    impl Seek for Disk {
        fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
            self.0.seek(position)
        }
    }

    fn empty() -> LineFile<Disk> {
        LineFile { file: Disk(Cursor::default(), 0), length: 0, rest_of_line: Vec::new() }
    }

    fn append(file: &mut LineFile<Disk>, room: usize, lines: &str) -> bool {
        file.file.1 = room;
        file.finish_line().and_then(|()| file.write(lines.as_bytes())).is_ok()
    }

    #[test]
    fn a_line_that_a_full_disk_cut_is_completed() {
        for first in 0..13 {
            for second in 0..5 {
                let mut file = empty();
                assert!(!append(&mut file, first, "first\nsecond\n"));
                assert!(!append(&mut file, second, "first\nsecond\n"));
                assert!(append(&mut file, 100, "last\n"));
                let text = String::from_utf8(file.file.0.into_inner()).unwrap();
                let before = text.strip_suffix("last\n").unwrap();
                let is_whole = |line| ["first\n", "second\n"].contains(&line);
                assert!(before.split_inclusive('\n').all(is_whole), "{text:?}");
            }
        }
    }

    #[test]
    fn what_another_writer_added_is_kept_and_ended() {
        let mut file = empty();
        assert!(!append(&mut file, 2, "first\n"));
        file.file.0.get_mut().extend(b"\ntheirs");
        assert!(append(&mut file, 100, "first\n"));
        assert_eq!(file.file.0.get_ref(), b"fi\ntheirs\nfirst\n");
    }
}
