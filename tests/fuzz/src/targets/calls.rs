//! Packed calls, on a server's tables or a device's.

use super::{Target, seed, simulate, text_seeds};
use crate::node::IMAGES;
use crate::script;

pub const TARGET: Target = Target { name: "calls", is_text: true, seeds, run };

fn run(choice: u8, data: &[u8]) {
    let calls = data.to_vec();
    simulate(async move |tab| {
        let node = IMAGES.pick(choice).open(&tab).await;
        node.run(calls, Default::default()).await;
        if choice >= 0xc0 {
            node.probe(choice / 2).await;
        }
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    let scripts = [script::ROWS, script::CHANGES].into_iter().chain(script::PROBES);
    scripts.map(|calls| seed(1, [calls])).chain(text_seeds(CALLS)).collect()
}

const CALLS: &str = r#"
[page jobs { where: { $or: [{ status: { in: [open 2.5 @0 #00] } } { $not: { hours: { gte: 1 lt: 9n ne: 2 } } }]
team: { prefix: a } } orderBy: { hours: desc } limit: 9 reverse: true } { size: 1 }]

[query jobs { where: { title: { regex: "^(?:L|[a-z\d]{1,3})+.*?\b(\w)$" passIfMissing: true anyVersion: true } } }]

[count jobs { where: { title: { capture: "(?i)hall (\d+|[^\u0041-\x7a])" cast: integer gt: 1 } due: { exists: true } } }]

[explain jobs { where: { status: open hours: { gt: 1 lte: 5 } } index: byStatus select: [title] }]
[query jobs { where: { team: { in: [a b] } id: { gt: 1 lte: 3 } } timeRange: { start: 0 end: @1900000000000 } }]

[getMany jobs [{ team: a id: 1 }] { select: [title] }] [splitPoints jobs 3] [deleteRange jobs { where: { team: a } }]
[getColumns wide { team: a id: 1 } { from: c1 to: c2 offset: 1 limit: 2 }] [history jobs { team: a id: 1 } hours { limit: 1 }]

[update jobs { team: a id: 1 } { set: { x: [1 { y: null }] } cells: [{ column: c value: 1 version: 1800000000000 }]
increment: { hours: 1n } remove: [due] removeVersions: [{ column: title version: 1800000000001 }] }
{ if: { hours: { gt: 0 } } ifExists: true version: 1800000070000 }] [search jobs]

[batch jobs [{ insert: { team: a id: 9 } } { delete: { team: a id: 1 } ifMatch: "1" }]]
[writeEach [{ table: log merge: { team: a id: 1 } }]] [putMany log [{ team: z }] { results: true version: 5 }]

[createTable t { key: { a: binary b: autoIncrement } maxVersions: 2 ttlSeconds: 5 maxVersionOffsetSeconds: 9
allowUpdates: false indexes: { i: { key: [x] } } }] [put t { a: #00 x: 1.5 }] [query t { index: i }] [listTables]

[alterTable jobs { dropSearchIndexes: [main] dropIndexes: [byStatus] searchIndexes: { s: { fields: {
a: { type: text column: title analyzer: ngram minGram: 2 maxGram: 3 } b: { type: text analyzer: split delimiter: , }
c: { type: date formats: [iso seconds nanoseconds "%d.%m.%Y %H:%M"] } d: { type: object json: true fields: { e: number } }
f: { type: vector dimensions: 2 metric: euclidean } } } } }]
[put jobs { team: a id: 7 title: "İß ﬁn" b: x,y c: ["01.02.2024 10:00" 5n] d: "[{}]" f: [1 2] }]
[search jobs { query: { match: { field: [a b] text: "alv x" } } highlight: { fields: [a b] fragmentSize: 5 fragments: 2 } }]

[createTunnel log t { mode: incremental channels: 2 retentionSeconds: 5 }] [put log { team: a }]
[readTunnel log t { channel: 1 limit: 1 wait: true }] [checkpoint log t $last] [dropTunnel log t]

[watch 1 start jobs { where: { hours: { gt: 1 } } orderBy: hours limit: 2 }] [watch 1 next]
[merge jobs { team: a id: 1 hours: 0 }] [watch 1 next] [watch 1 stop] [watch 2 sql "SELECT 1 FROM log"] [watch 2 next]

[setPolicies jobs { p: { permissions: r startsOn: 0 expiresOn: @1900000000000 } }] [getPolicies jobs]
[setCors [{ origins: ["https://*.a.example:80"] methods: [GET] headers: [x-*] maxAgeSeconds: 5 }]] [getCors] [close]

[export undefined [log]] [export $last] [backup] [import #0101010100] [import #0201010000] [import #00010001010000]

[search jobs { query: { bool: { must: { match: { field: title text: "valve leak" operator: or minimumShouldMatch: 1 } }
should: [{ wildcard: { field: status value: o*e? weight: 2 } } { terms: { field: hours values: [1 3] } }]
filter: { exists: { field: title } } mustNot: { term: { field: done value: true } } minimumShouldMatch: 0 } }
limit: 1 offset: 1 select: [title] }]

[search jobs { query: { disMax: { tieBreaker: 0.5 queries: [{ geoDistance: { field: site center: 52,13 meters: 900000 } }
{ geoBox: { field: site topLeft: { lat: 60 lon: 170 } bottomRight: 40,20 } }
{ constantScore: { filter: { geoPolygon: { field: site points: [0,0 80,0 80,90] } } } }] } }
sort: [{ field: site near: 1,2 } { field: hours order: desc mode: avg missing: 1 } $key] }]

[search jobs { query: { functionScore: { query: { matchAll: {} } scoreMode: sum boostMode: avg maxScore: 9 minScore: 0
functions: [{ fieldValue: { field: hours factor: 2 missing: 1 modifier: log1p } weight: 2 } { random: { seed: 1 } }
{ decay: { field: due origin: @0 scale: 1000 offset: 1 decay: 0.5 curve: linear } }] } } }]

[search jobs { query: { nearest: { field: shape vector: [1 0] k: 1 minScore: 0.1 filter: { range: { field: status gte: a lt: z } } } } }]
[search jobs { query: { fuzzy: { field: title value: valvé distance: 2 } } }]

[search jobs { limit: 0 aggregations: { a: { histogram: { field: hours interval: 2 offset: 1 missing: 0 size: 3 minCount: 1
sort: { s: desc } aggregations: { s: { sum: { field: hours missing: 1 } } t: { topRows: { limit: 1 sort: due } } } } }
b: { dateHistogram: { field: due interval: week timeZone: "+07:00" offset: 5 missing: @0 } }
c: { dateHistogram: { field: due interval: 1000 } } } }]

[search jobs { aggregations: { a: { percentiles: { field: hours percents: [0 50 100] } } b: { distinctCount: { field: status } }
c: { groupByRange: { field: hours ranges: [{ from: 1 to: 4 }] } } d: { groupByFilter: { filters: [{ matchAll: {} }] } }
e: { groupByGeoDistance: { field: site origin: 0,0 ranges: [{ to: 5 }] } } f: { min: { field: due } } } }]

[searchSnapshot jobs] [search jobs { scan: { snapshot: $last part: 0 parts: 2 } limit: 1 }] [searchStatus jobs]
"#;
