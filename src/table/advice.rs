//! The checklist of `docs/table-design.md`, applied to the traffic that has been seen.

use super::catalog::Table;
use super::sizes::partition_value;
use super::traffic::{Counts, Scan, ScanCounts};
use crate::model::error::quoted;
use crate::model::reply::{Finding, FindingKind};
use crate::model::value::Value;

/// Fewer events than this may be chance.
const ENOUGH: u64 = 100;
const ENOUGH_READS: u64 = 20;
const WIDE_ROW_BYTES: u64 = 4096;
/// A query is sparse if it returns less than one row in this many.
const SPARSE: u64 = 10;

pub fn findings(table: &Table, counts: &Counts) -> Vec<Finding> {
    let mut findings = Findings { table, all: Vec::new() };
    findings.partitions(counts);
    counts.scans.iter().for_each(|(scan, sums)| findings.scan(scan, sums));
    findings.habits(counts);
    findings.all
}

struct Findings<'a> {
    table: &'a Table,
    all: Vec<Finding>,
}

impl Findings<'_> {
    fn add(&mut self, kind: FindingKind, message: String, remedy: &str, index: Option<Vec<String>>) {
        self.all.push(Finding {
            kind,
            table: self.table.name.clone(),
            message,
            remedy: remedy.to_owned(),
            index,
        });
    }

    fn partitions(&mut self, counts: &Counts) {
        let (column, all) = (quoted(&self.table.key[0].name), counts.operations);
        if let Some((partition, count)) =
            counts.hottest().next().filter(|hottest| all >= ENOUGH && 2 * hottest.1 > all)
        {
            let partition = partition_value(partition);
            let name = match partition.value() {
                Value::String(name) => quoted(name).to_string(),
                other => other.as_integer().map_or("one binary key".to_owned(), |number| number.to_string()),
            };
            let remedy =
                "Choose a partition key with more values, or add a bucket to it: a partition is never split.";
            let message =
                format!("The partition {name} took {}% of {all} reads and writes.", 100 * count / all);
            self.add(FindingKind::HotPartition, message, remedy, None);
        }
        let in_order = counts.rising.max(counts.falling);
        if counts.created >= ENOUGH && 100 * in_order >= 98 * counts.created {
            let remedy = "Start the key with something that varies, such as a device or a user, and put the time after it.";
            let message = format!(
                "{in_order} of {} new rows went to the same end of the table, by {column}.",
                counts.created
            );
            self.add(FindingKind::AppendOnly, message, remedy, None);
        }
    }

    fn scan(&mut self, scan: &Scan, &ScanCounts { runs, scanned, returned }: &ScanCounts) {
        let is_new = |key: &&Vec<String>| {
            !key.is_empty() && self.table.indexes.iter().all(|index| index.spec.key != **key)
        };
        let index = Some(&scan.wants).filter(is_new).cloned();
        let remedy = match &index {
            Some(key) => format!("Add an index with the key [\"{}\"].", key.join("\", \"")),
            None => "Add a test that a key or an index can serve: eq, in, a range or a prefix.".to_owned(),
        };
        let work = format!(
            "read {scanned} rows to return {returned}, in {runs} {}",
            if runs == 1 { "run" } else { "runs" }
        );
        if scan.is_table_scan {
            self.add(
                FindingKind::TableScan,
                format!("A scan of the whole table {work}."),
                &remedy,
                index.clone(),
            );
        }
        if returned * SPARSE < scanned {
            self.add(FindingKind::LowDensity, format!("A query {work}."), &remedy, index);
        }
    }

    fn habits(&mut self, counts: &Counts) {
        let average = counts.whole_row_bytes / counts.whole_rows_read.max(1);
        if counts.whole_rows_read >= ENOUGH_READS && average >= WIDE_ROW_BYTES {
            let message =
                format!("{} rows of {average} bytes on average were read whole.", counts.whole_rows_read);
            self.add(FindingKind::WideRead, message, "Pass select with the columns that you use.", None);
        }
        if counts.back_to_back_writes >= ENOUGH {
            let message = format!(
                "{} writes each waited for the one before, and had a commit to itself.",
                counts.back_to_back_writes
            );
            let remedy = "Use putMany or batch, or start the writes together: they then share one commit.";
            self.add(FindingKind::SingleWrites, message, remedy, None);
        }
        if counts.writes_after_read >= ENOUGH_READS {
            let message =
                format!("{} rows were read and then written with no condition.", counts.writes_after_read);
            let remedy = "Use merge or update, which create a missing row, in one step that no other write can come between.";
            self.add(FindingKind::ReadThenWrite, message, remedy, None);
        }
    }
}
