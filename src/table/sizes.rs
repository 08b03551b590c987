//! How large tables and partitions are, measured by reading them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::catalog::Table;
use super::keyspace::{self, Kind};
use super::record::Record;
use super::row::Lens;
use super::view::View;
use crate::kv::{CONTINUE, KeyRange, Snapshot};
use crate::model::reply::{PartitionSize, Reply, TableStats};
use crate::model::value::Owned;
use crate::model::{Result, key, order};

pub const TOP_PARTITIONS: usize = 10;

pub fn partition_value(partition: &[u8]) -> Owned {
    order::decode_key_part(partition, &mut Vec::new()).into()
}

impl<S: Snapshot> View<S> {
    /// Visits each partition in order, with the number and the bytes of its live rows.
    async fn each_partition(&self, table: &Table, visit: &mut dyn FnMut(&[u8], u64, u64)) -> Result<()> {
        let lens = Lens::whole(table, self.now);
        let (mut current, mut rows, mut bytes) = (Vec::new(), 0, 0);
        let mut add = |key: &[u8], value: &[u8]| {
            let key = keyspace::rest(key);
            if let Some(row) = lens.row(key, Record::decode(value)?) {
                if rows > 0 && !key.starts_with(&current) {
                    visit(&current, std::mem::take(&mut rows), std::mem::take(&mut bytes));
                }
                if rows == 0 {
                    key::partition(key).clone_into(&mut current);
                }
                (rows, bytes) = (rows + 1, bytes + row.size());
            }
            CONTINUE
        };
        self.data.each(&self.rows_in_reach(table), &mut add).await?;
        if rows > 0 {
            visit(&current, rows, bytes);
        }
        Ok(())
    }

    async fn bytes_in(&self, range: KeyRange) -> Result<u64> {
        let mut bytes = 0;
        let mut add = |key: &[u8], value: &[u8]| {
            bytes += (key.len() + value.len()) as u64;
            CONTINUE
        };
        self.data.each(&range, &mut add).await?;
        Ok(bytes)
    }

    pub async fn measure(&self, table: &Table) -> Result<TableStats> {
        let (mut stats, mut largest) =
            (TableStats { name: table.name.clone(), ..TableStats::default() }, BTreeSet::new());
        let mut add = |partition: &[u8], rows, bytes| {
            (stats.partitions, stats.rows, stats.bytes) =
                (stats.partitions + 1, stats.rows + rows, stats.bytes + bytes);
            largest.insert((Reverse(bytes), partition.to_vec(), rows));
            if largest.len() > TOP_PARTITIONS {
                largest.pop_last();
            }
        };
        self.each_partition(table, &mut add).await?;
        let size = |(Reverse(bytes), partition, rows): (_, Vec<u8>, _)| PartitionSize {
            partition: partition_value(&partition),
            rows,
            bytes,
        };
        stats.largest_partitions = largest.into_iter().map(size).collect();
        for index in &table.indexes {
            stats.index_bytes += self.bytes_in(Kind::Index.range(index.id)).await?;
        }
        stats.change_log_bytes = self.bytes_in(Kind::Log.range(table.lineage)).await?;
        Ok(stats)
    }

    pub async fn split_points(&self, table: &Table, parts: usize) -> Result<Reply> {
        let mut total = 0;
        self.each_partition(table, &mut |_, _, bytes| total += bytes).await?;
        let (mut points, mut before, mut part) = (Vec::new(), 0, 0);
        let mut cut = |partition: &[u8], _, bytes| {
            // A partition goes to the part in which its middle lies.
            let own_part = (before + bytes / 2) * parts as u64 / total.max(1);
            if std::mem::replace(&mut part, own_part) < own_part && before > 0 {
                points.push(partition_value(partition));
            }
            before += bytes;
        };
        self.each_partition(table, &mut cut).await?;
        Ok(Reply::Values(points))
    }
}
