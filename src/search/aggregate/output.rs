//! Turns what aggregations have found into their results.

use std::collections::BTreeMap;

use super::group::{Grouping, Key, number_of};
use super::{Aggregation, Aggregations, BUCKET_BYTES, Bucket, Criterion, Groups, Meter, Partial, Statistic};
use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::order::{self, sortable_bits};
use crate::model::pack::{Packer, Writer};
use crate::model::runtime::{Task, boxed};
use crate::model::search::FieldKind;
use crate::model::value::{Owned, Value};
use crate::search::run::Rows;
use crate::search::{fields, geo};
use crate::table::Output;

impl Aggregation<'_> {
    /// For those that give one number. `None` if there was no value to make it of.
    fn number(&self, partial: &Partial) -> Option<f64> {
        match (self, partial) {
            (Self::Statistic(Statistic::Sum, ..), Partial::Summary(all)) => Some(all.sum),
            (Self::Statistic(statistic, ..), Partial::Summary(all)) if all.count > 0 => {
                Some(match statistic {
                    Statistic::Min => all.min,
                    Statistic::Max => all.max,
                    _ => all.sum / all.count as f64,
                })
            }
            (Self::Count(_), Partial::Summary(all)) => Some(all.count as f64),
            (_, Partial::Distinct(distinct)) => Some(distinct.count() as f64),
            _ => None,
        }
    }
}

fn write_number(kind: &FieldKind, number: Option<f64>, out: &mut Packer) {
    out.packed(number.map_or(Value::Null.into(), |number| fields::value(kind, number)).packed());
}

impl Aggregations<'_> {
    /// Writes each as a field of the object that is open.
    pub fn write<'w, S: Snapshot>(
        &'w self,
        partials: Vec<Partial>,
        rows: &'w Rows<'_, S>,
        out: &'w mut Output<Packer>,
        meter: &'w Meter,
    ) -> Task<'w, Result<()>> {
        boxed(async move {
            for ((name, aggregation), partial) in self.0.iter().zip(partials) {
                let tape = out.tape.name(name);
                match (aggregation, partial) {
                    (Aggregation::Groups(groups), Partial::Buckets(buckets)) => {
                        groups.write(buckets, rows, out, meter).await?
                    }
                    (Aggregation::Percentiles(field, percents), Partial::Quantiles(quantiles)) => tape
                        .list(quantiles.at(percents), |tape, number| write_number(field.kind, number, tape)),
                    (Aggregation::TopRows(_, _, view), Partial::Rows(best)) => {
                        tape.open_array();
                        rows.each(&best, view, &mut |row| crate::table::Sink::row(out, Some(row), false))
                            .await?;
                        out.tape.close_array();
                    }
                    (Aggregation::Statistic(_, field, _), partial) => {
                        write_number(field.kind, aggregation.number(&partial), tape)
                    }
                    (_, partial) => write_number(&FieldKind::Number, aggregation.number(&partial), tape),
                }
            }
            Ok(())
        })
    }
}

impl Groups<'_> {
    async fn write<S: Snapshot>(
        &self,
        mut buckets: BTreeMap<Key, Bucket>,
        rows: &Rows<'_, S>,
        out: &mut Output<Packer>,
        meter: &Meter,
    ) -> Result<()> {
        meter.add(
            self.by.fixed_count().saturating_sub(buckets.len()) * BUCKET_BYTES * (1 + self.within.0.len()),
        )?;
        for code in 0..self.by.fixed_count() as u64 {
            buckets
                .entry(Key::Code(code))
                .or_insert_with(|| Bucket { count: 0, within: self.within.start() });
        }
        // Ties go by key, and a group with no value for the criterion comes last.
        let ranks = |place: u64, bucket: &Bucket| {
            let rank = |&(criterion, descends): &(Criterion, bool)| {
                let number = match criterion {
                    Criterion::Key => Some(place as f64),
                    Criterion::Count => Some(bucket.count as f64),
                    Criterion::Within(at) => self.within.0[at].1.number(&bucket.within[at]),
                };
                number.map_or(u64::MAX, |number| {
                    sortable_bits(if descends { 0.0 - number } else { number + 0.0 })
                })
            };
            self.order.iter().map(rank).chain([place]).collect::<Vec<_>>()
        };
        let kept = buckets.into_iter().filter(|(_, bucket)| bucket.count >= self.least);
        let sorted: BTreeMap<_, _> =
            (0..).zip(kept).map(|(place, group)| (ranks(place, &group.1), group)).collect();
        out.tape.open_array();
        for (key, bucket) in sorted.into_values().take(self.size) {
            out.tape.open_object();
            self.write_key(&key, &mut out.tape);
            out.tape.name("count").number(bucket.count as i64);
            self.within.write(bucket.within, rows, out, meter).await?;
            out.tape.close_object();
            out.tape.end_item()?;
        }
        out.tape.close_array();
        Ok(())
    }

    fn write_key(&self, key: &Key, out: &mut Packer) {
        let mut ends = |kind: &FieldKind, (from, to): (f64, f64)| {
            [("from", from), ("to", to)]
                .into_iter()
                .filter(|end| end.1.is_finite())
                .for_each(|(name, end)| write_number(kind, Some(end), out.name(name)))
        };
        let key: Owned = match (key, &self.by) {
            (Key::Keyword(text), _) => order::decode_key_part(text, &mut Vec::new()).into(),
            (&Key::Code(code), Grouping::Field(field) | Grouping::Histogram(field, ..)) => {
                fields::value(field.kind, number_of(code))
            }
            (&Key::Code(code), Grouping::Grid(_, length)) => {
                Value::String(&geo::geohash_text(code, *length)).into()
            }
            (&Key::Code(at), Grouping::Ranges(field, ranges)) => {
                return ends(field.kind, ranges[at as usize]);
            }
            (&Key::Code(at), Grouping::Rings(_, _, ranges)) => {
                return ends(&FieldKind::Number, ranges[at as usize]);
            }
            (_, Grouping::Filters(_)) => return,
        };
        out.name("key").packed(key.packed());
    }
}
