//! What Prometheus scrapes.

use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::model::reply::StorageStats;
use crate::model::value::Value;
use crate::model::{Code, Error};
use crate::table::Usage;

type Labels<T> = Vec<(&'static str, T)>;

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    registry: Registry,
    latency: Family<Label, Histogram, fn() -> Histogram>,
    errors: Family<Labels<String>, Counter>,
    throttled: Family<Labels<&'static str>, Counter>,
    pub waiting: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("tabletide");
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_125, 2.0, 19));
        let (latency, (errors, throttled, waiting)) =
            (Family::new_with_constructor(buckets), Default::default());
        registry.register(
            "request_seconds",
            "From a request's head to its response",
            Family::clone(&latency),
        );
        registry.register("errors", "Requests, calls and pushed writes that failed", Family::clone(&errors));
        registry.register("throttled", "Requests refused for overload", Family::clone(&throttled));
        registry.register("waiting_clients", "Clients that are waiting for a change", Gauge::clone(&waiting));
        Self { registry, latency, errors, throttled, waiting }
    }
}

fn label(value: Value<'_>) -> String {
    use base64::Engine;
    match value {
        Value::Binary(bytes) => base64::engine::general_purpose::STANDARD.encode(bytes),
        other => {
            other.as_integer().map_or(other.as_str().unwrap_or_default().to_owned(), |it| it.to_string())
        }
    }
}

impl Metrics {
    pub fn time(&self, route: &'static str, seconds: f64) {
        self.latency.get_or_create(&[("route", route)]).observe(seconds);
    }

    pub fn count(&self, error: &Error) {
        self.errors.get_or_create(&vec![("code", format!("{:?}", error.code()))]).inc();
        if error.code() == Code::Overloaded {
            self.throttled.get_or_create(&vec![("limit", error.alias().unwrap_or("other"))]).inc();
        }
    }

    pub fn render(
        &self,
        storage: &StorageStats,
        tables: &[Usage],
        held_bytes: usize,
    ) -> Result<String, std::fmt::Error> {
        let mut present = Registry::with_prefix("tabletide");
        for (name, help, value) in [
            ("stored_bytes", "Tables on disk", storage.stored_bytes),
            ("journal_bytes", "The journal on disk", storage.log_bytes),
            ("cache_bytes", "Blocks in memory", storage.cache.bytes),
            ("request_memory_bytes", "Set aside for requests, responses and transactions", held_bytes as u64),
        ] {
            present.register(name, help, ConstGauge::new(value as i64));
        }
        let (units, heat) =
            (Family::<Labels<String>, Counter>::default(), Family::<Labels<String>, Gauge>::default());
        for usage in tables {
            let table = ("table", label(Value::String(usage.table.as_bytes())));
            for (kind, count) in [("read", usage.read_units), ("write", usage.write_units)] {
                units.get_or_create(&vec![table.clone(), ("kind", kind.to_owned())]).inc_by(count);
            }
            for hot in &usage.hottest_partitions {
                heat.get_or_create(&vec![table.clone(), ("partition", label(hot.partition.value()))])
                    .set(hot.operations as i64);
            }
        }
        present.register("capacity_units", "Of 4 KiB, read and written", units);
        present.register("hot_partition_operations", "On each table's ten busiest partitions", heat);
        let mut text = String::new();
        encode_registry(&mut text, &self.registry)?;
        encode(&mut text, &present).map(|()| text)
    }
}
