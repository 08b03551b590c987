//! What runs in a Durable Object, by its name.

use std::rc::Rc;

use super::directory::Directory;
use super::shard::Shard;
use super::{DIRECTORY, Disk, Site};
use crate::model::Result;
use crate::model::runtime::Task;

#[derive(Clone)]
pub enum Object {
    Shard(Rc<Shard>),
    Directory(Rc<Directory>),
}

impl Object {
    pub fn open(name: &str, site: Site, disk: Rc<dyn Disk>) -> Result<Self> {
        if name == DIRECTORY {
            Directory::open(site, disk).map(Self::Directory)
        } else {
            Shard::open(site, disk).map(Self::Shard)
        }
    }

    /// `abandoned` finishes if the sender of a letter that may wait has gone.
    pub async fn receive(&self, letter: &[u8], abandoned: Option<Task<'_, ()>>) -> Vec<u8> {
        match self {
            Self::Shard(shard) => shard.receive(letter, abandoned).await,
            Self::Directory(directory) => directory.receive(letter).await,
        }
    }

    /// For its alarm.
    pub async fn tend(&self) -> Result<()> {
        match self {
            Self::Shard(shard) => shard.tend().await,
            Self::Directory(directory) => directory.tend().await,
        }
    }
}
