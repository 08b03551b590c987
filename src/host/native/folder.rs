//! A server's data folder: its lock, its format, its account and its tables.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::auth::{Account, AccountKey};
use crate::kv::lsm::FORMAT;

pub struct Folder(pub PathBuf);

/// As it is stored, in a file that only its owner can read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub account: String,
    pub keys: [String; 2],
}

pub fn random_key() -> Result<String> {
    let mut bytes = [0; 64];
    getrandom::fill(&mut bytes).map_err(|cause| anyhow!("the system gives no random numbers: {cause}"))?;
    Ok(base64::engine::general_purpose::STANDARD.encode(bytes))
}

impl Keys {
    pub fn account(&self) -> Result<Account> {
        let keys = self.keys.iter().map(|key| AccountKey::parse(key)).collect::<Result<_, _>>()?;
        Ok(Account { name: self.account.clone(), keys })
    }
}

pub fn account_name(text: &str) -> Result<String> {
    if !(3..=24).contains(&text.len()) || !text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    {
        bail!("an account's name is 3 to 24 lower-case letters and digits");
    }
    Ok(text.to_owned())
}

impl Folder {
    /// Creates the folder if need be. It is this process's until the file is closed.
    pub fn claim(&self) -> Result<File> {
        let (shown, format) = (self.0.display(), self.0.join("format"));
        fs::create_dir_all(&self.0).with_context(|| format!("cannot create {shown}"))?;
        let lock = File::create(self.0.join("lock")).with_context(|| format!("cannot write to {shown}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another server is using {shown}"),
            locked => locked?,
        }
        match fs::read_to_string(&format) {
            Ok(stored) if stored.trim() == FORMAT.to_string() => {}
            Ok(_) => bail!("a newer Tabletide has written {shown}; it has been left as it is"),
            Err(cause) if cause.kind() == ErrorKind::NotFound => replace(&format, &format!("{FORMAT}\n"))?,
            Err(cause) => return Err(cause).with_context(|| format!("cannot read {}", format.display())),
        }
        Ok(lock)
    }

    pub fn tables(&self) -> PathBuf {
        self.0.join("tables")
    }

    pub fn keys_path(&self) -> PathBuf {
        self.0.join("account.json")
    }

    pub fn keys(&self) -> Result<Keys> {
        let path = self.keys_path();
        let text = fs::read(&path).with_context(|| {
            format!("cannot read {}; a server makes it at its first start", path.display())
        })?;
        // The parser's own message could quote a key.
        let keys: Keys = serde_json::from_slice(&text)
            .map_err(|cause| anyhow!("{} is damaged at line {}", path.display(), cause.line()))?;
        account_name(&keys.account).with_context(|| format!("{} is damaged", path.display())).map(|_| keys)
    }

    pub fn keys_or_new(&self, account: Option<&str>) -> Result<Keys> {
        if !self.keys_path().exists() {
            self.save_keys(&Keys {
                account: account.unwrap_or("tabletide").to_owned(),
                keys: [random_key()?, random_key()?],
            })?;
        }
        let keys = self.keys()?;
        if account.is_some_and(|account| account != keys.account) {
            bail!("{} belongs to the account {}", self.0.display(), keys.account);
        }
        Ok(keys)
    }

    pub fn save_keys(&self, keys: &Keys) -> Result<()> {
        replace(&self.keys_path(), &(serde_json::to_string_pretty(keys)? + "\n"))
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(parent(path))?.sync_all() } else { Ok(()) }
}

/// A file that only its owner can read, for [`put_in_place`].
pub fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(parent(path))
}

/// Leaves the old file or the new, whenever the power goes.
pub fn put_in_place(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync_parent(path)
}

pub fn replace(path: &Path, text: &str) -> Result<()> {
    let write =
        |mut draft: NamedTempFile| draft.write_all(text.as_bytes()).and_then(|()| put_in_place(draft, path));
    draft_of(path).and_then(write).with_context(|| format!("cannot write {}", path.display()))
}
