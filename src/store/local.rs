//! A store in a folder.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use bytes::Bytes;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::{Entry, Existing, Faults, Operation, STAGED_PREFIX, STAGING};
use crate::locked;

/// How often a folder is made again when another process removes it before it is used.
const ATTEMPTS: usize = 8;

#[derive(Debug)]
pub(super) struct Folder {
    pub root: PathBuf,
    /// The nearest of the root and its ancestors that existed at the start. Syncs go up as far as this.
    anchor: PathBuf,
    /// Top-level folders whose own entry has been synced. Deeper ones may be removed and made again by others.
    settled: Mutex<HashSet<PathBuf>>,
}

impl Folder {
    pub fn open(location: &Path) -> io::Result<Self> {
        let absolute = std::path::absolute(location)?;
        let existing = absolute.ancestors().find(|folder| folder.exists()).unwrap_or(&absolute);
        let anchor = existing.canonicalize()?;
        if !anchor.is_dir() {
            return Err(io::Error::new(ErrorKind::NotADirectory, format!("{} is a file", existing.display())));
        }
        let mut root = anchor.clone();
        for part in absolute.components().skip(existing.components().count()) {
            match part {
                Component::ParentDir => drop(root.pop()),
                part => root.push(part),
            }
        }
        Ok(Self { root, anchor, settled: Mutex::default() })
    }

    pub fn get(&self, rel: &str) -> io::Result<Option<Bytes>> {
        Ok(if_present(fs::read(self.root.join(rel)))?.map(Bytes::from))
    }

    pub fn list(&self, prefix: &str, after: &str) -> io::Result<Vec<Entry>> {
        let staging = self.root.join(STAGING);
        let walk = WalkDir::new(self.root.join(prefix)).min_depth(1).into_iter();
        let mut entries = Vec::new();
        // Files may vanish during the walk: the cache can be deleted at any moment.
        for found in walk.filter_entry(|found| found.depth() != 1 || found.path() != staging) {
            let Some(found) = if_present(found.map_err(io::Error::from))? else { continue };
            let Some(path) = self.relative(found.path()) else { continue };
            if found.file_type().is_dir() || path.as_str() <= after {
                continue;
            }
            if let Some(file) = if_present(fs::metadata(found.path()))?.filter(fs::Metadata::is_file) {
                entries.push(Entry { path, size: file.len(), modified: file.modified()?.into() });
            }
        }
        Ok(entries)
    }

    fn relative(&self, path: &Path) -> Option<String> {
        Some(path.strip_prefix(&self.root).ok()?.to_str()?.to_owned())
    }

    pub fn delete(&self, rel: &str) -> io::Result<()> {
        if_present(fs::remove_file(self.root.join(rel))).map(drop)
    }

    pub fn prune(&self, rel: &str) {
        // A folder that is not empty refuses, which is the test wanted here.
        let _ = fs::remove_dir(self.root.join(rel));
    }

    pub fn temporary(&self) -> io::Result<NamedTempFile> {
        let file = temporary_in(&self.root.join(STAGING))?;
        // The lock tells `gc` that its writer is alive. Where there are no locks, its age has to.
        let _ = file.as_file().try_lock();
        Ok(file)
    }

    /// Moves a staged file into place, and says whether it did.
    pub fn name(&self, mut file: NamedTempFile, rel: &str, existing: Existing) -> io::Result<bool> {
        let target = self.root.join(rel);
        let folder = target.parent().unwrap_or(&self.root);
        let mut attempts = 0;
        loop {
            let moved = match existing {
                Existing::Replace => file.persist(&target),
                Existing::Keep => file.persist_noclobber(&target),
            };
            let Err(refused) = moved else { return Ok(true) };
            file = refused.file;
            attempts += 1;
            match refused.error.kind() {
                ErrorKind::AlreadyExists if existing == Existing::Keep => return Ok(false),
                ErrorKind::NotFound if attempts < ATTEMPTS => drop(if_present(fs::create_dir_all(folder))?),
                // A part of the store, such as the cache, is mounted from another disk.
                ErrorKind::CrossesDevices if attempts < ATTEMPTS => {
                    let mut near = temporary_in(folder)?;
                    io::copy(&mut file.reopen()?, &mut near)?;
                    near.as_file().sync_all()?;
                    file = near;
                }
                _ => return Err(refused.error),
            }
        }
    }

    /// Syncs the folders that lead to a file. One that exists is not thereby on disk: its maker may have died.
    pub fn sync_folders(&self, rel: &str, faults: &Faults) -> io::Result<()> {
        let target = self.root.join(rel);
        let mut top = None;
        for folder in target.ancestors().skip(1) {
            let name = self.relative(folder).unwrap_or_else(|| folder.display().to_string());
            faults.around(Operation::SyncFolder, &name, || sync_folder(folder))?;
            if folder.parent() == Some(&self.root) {
                top = Some(folder.to_owned());
            }
            if self.anchor.starts_with(folder) || locked(&self.settled).contains(folder) {
                break;
            }
        }
        locked(&self.settled).extend(top);
        Ok(())
    }
}

fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(STAGED_PREFIX).rand_bytes(12);
    // As for any new file, the umask decides who may read it.
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    for _ in 1..ATTEMPTS {
        match if_present(builder.tempfile_in(folder))? {
            Some(file) => return Ok(file),
            None => drop(if_present(fs::create_dir_all(folder))?),
        }
    }
    builder.tempfile_in(folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems have no such call, and answer a rename only once it is stored.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
