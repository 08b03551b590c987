//! Groups by hash, and aggregates.

use hashbrown::{HashMap, HashSet};

use super::memory::unpack;
use super::{Emit, Pass};
use crate::kv::{CONTINUE, Entries, Flow, Snapshot};
use crate::model::value::{Owned, Value};
use crate::model::{Result, order};
use crate::sql::datum::{identify, is_null, numeric};
use crate::sql::expression::with_slots;
use crate::sql::functions::add;
use crate::sql::plan::{Fold, Group};

#[derive(Clone, Default)]
struct Accumulator {
    count: i64,
    /// A sum's two parts, so that whole numbers add up exactly.
    whole: i128,
    fraction: f64,
    best: Option<Owned>,
}

impl Accumulator {
    /// Gives the bytes that it now holds more.
    #[inline(always)]
    fn add(&mut self, fold: Fold, value: Value<'_>) -> usize {
        match (fold, numeric(value)) {
            (Fold::Count, _) => {}
            (Fold::Min | Fold::Max, _) => return self.keep_best(fold, value),
            (_, Value::Int32(whole)) => self.whole += i128::from(whole),
            (_, Value::Int64(whole)) => self.whole += i128::from(whole),
            (_, double @ Value::Double(number)) => match double.as_integer() {
                Some(whole) => self.whole += i128::from(whole),
                None => self.fraction += number,
            },
            _ => return 0,
        }
        self.count += 1;
        0
    }

    fn keep_best(&mut self, fold: Fold, value: Value<'_>) -> usize {
        let beats = |best: &Owned| {
            let ordering = order::compare(value, best.value())
                .unwrap_or_else(|| order::rank_of(value).cmp(&order::rank_of(best.value())));
            if fold == Fold::Min { ordering.is_lt() } else { ordering.is_gt() }
        };
        if !self.best.as_ref().is_none_or(beats) {
            return 0;
        }
        // The count has no other use here, and remembers the most that was ever held.
        let (size, held) = (self.best.insert(value.into()).0.len(), self.count as usize);
        self.count = size.max(held) as i64;
        size.saturating_sub(held)
    }

    fn result(&self, fold: Fold) -> Option<Value<'_>> {
        let whole = i64::try_from(self.whole).map_or(Value::Double(self.whole as f64), Value::integer);
        match fold {
            Fold::Count => Some(Value::integer(self.count)),
            Fold::Min | Fold::Max => self.best.as_ref().map(Owned::value),
            _ if self.count == 0 => None,
            Fold::Sum => add(whole, Value::Double(self.fraction)),
            Fold::Average => Some((self.whole as f64 + self.fraction) / self.count as f64)
                .filter(|it| !it.is_nan())
                .map(Value::number),
        }
    }
}

impl<S: Snapshot> Pass<'_, S> {
    pub(super) async fn group(
        &self,
        Group { input, keys, aggregates, width }: &Group,
        emit: &mut Emit<'_>,
    ) -> Result<Flow> {
        let (context, each, mut lease) =
            (self.context, aggregates.len(), self.run.memory.lease("GROUP BY or an aggregate"));
        let (mut numbers, mut first_rows) = (HashMap::<Vec<u8>, usize>::new(), Entries::default());
        let (mut accumulators, mut seen, mut bytes) = (Vec::new(), HashSet::<Vec<u8>>::new(), Vec::new());
        if keys.is_empty() {
            first_rows.push(&[], None);
            accumulators.resize(each, Accumulator::default());
        }
        let mut add = |row: &[Value<'_>]| {
            bytes.clear();
            for key in keys {
                identify(context.value(key, row)?.value(), &mut bytes);
            }
            let number = match keys.is_empty().then_some(&0).or_else(|| numbers.get(&bytes)) {
                Some(&number) => number,
                None => {
                    numbers.insert(bytes.clone(), first_rows.len());
                    let key_bytes = bytes.len();
                    row.iter().for_each(|value| value.write(&mut bytes));
                    first_rows.push(&bytes[key_bytes..], None);
                    accumulators.resize(accumulators.len() + each, Accumulator::default());
                    lease.grow(bytes.len() + 64 + each * size_of::<Accumulator>())?;
                    first_rows.len() - 1
                }
            };
            for (at, aggregate) in (number * each..).zip(aggregates) {
                let value = context.value(&aggregate.argument, row)?;
                let value = value.value();
                if is_null(value) {
                    continue;
                }
                if aggregate.is_distinct {
                    bytes.clear();
                    bytes.extend((at as u32).to_le_bytes());
                    identify(value, &mut bytes);
                    if seen.contains(&bytes) {
                        continue;
                    }
                    lease.grow(bytes.len() + 48)?;
                    seen.insert(bytes.clone());
                }
                if let more @ 1.. = accumulators[at].add(aggregate.fold, value) {
                    lease.grow(more)?;
                }
            }
            CONTINUE
        };
        let _ = self.rows(input, &mut add).await?;
        let emit_group = |number: usize| {
            with_slots(*width, |slots| {
                slots.iter_mut().zip(unpack(first_rows.key(number))).for_each(|(slot, value)| *slot = value);
                for (aggregate, accumulator) in aggregates.iter().zip(&accumulators[number * each..]) {
                    slots[aggregate.slot] = accumulator.result(aggregate.fold).unwrap_or(Value::Null);
                }
                emit(slots)
            })
        };
        self.each(0..first_rows.len(), emit_group).await
    }
}
