//! The tables that every input meets, and the calls that show whether it has left a trap in them.

pub const TABLES: &str = r#"[declare {
    jobs: { key: { team: string id: integer } maxVersions: 3 ttlSeconds: 900000000 synced: true
        indexes: { byStatus: { key: [status hours] include: [title] } }
        searchIndexes: { main: { fields: { title: { type: text analyzer: english } status: keyword hours: number
            done: boolean due: date site: geoPoint shape: { type: vector dimensions: 2 }
            parts: { type: nested fields: { name: keyword count: number } } } } } }
    log: { key: { team: string id: autoIncrement } synced: true }
    wide: { key: { team: string id: integer } maxVersions: 2 synced: true }
    people: { key: { PartitionKey: string RowKey: string } indexes: { byAge: { key: [age] } } } }]
    [createTunnel jobs feed { oldValues: true channels: 2 }]"#;

pub const ROWS: &str = r#"[putMany jobs [
    { team: a id: 1 title: "Leaking valve in hall 2" status: open hours: 3 site: 52.5,13.4 due: @1700000000000
        shape: [1 0.5] parts: [{ name: seal count: 2 } { name: nut count: 9 }] }
    { team: a id: 2 title: "Pump leaks, pump 中文" status: done hours: 1.5 done: true site: { lat: 48 lon: 11 } }
    { team: b id: 3 title: "Replace valves" status: [open late] hours: 5n shape: [0 1] photo: #00ff due: @0 }
    { team: b id: 4 status: open hours: 7 } { team: c id: 5 title: 5 note: null }]]
    [putMany people [{ PartitionKey: a RowKey: b age: 30 name: Ann } { PartitionKey: a RowKey: c born: @0 }]]
    [put log { team: a text: first }]"#;

/// Made after a search and a sync, so that each has something to catch up with.
pub const CHANGES: &str = r#"[update jobs { team: a id: 1 } { increment: { hours: 1 } remove: [site] }]
    [delete jobs { team: b id: 4 }] [put log { team: a text: second }] [merge wide { team: a id: 1 c1: x }]
    [transaction 1 begin jobs a] [transaction 1 get jobs { team: a id: 2 }]
    [transaction 1 merge jobs { team: a id: 2 hours: 2 }] [transaction 1 commit jobs]"#;

/// One of these follows each input that may have changed what is stored. All would be too slow.
pub const PROBES: [&str; 7] = [
    r#"[query jobs] [getWithMeta jobs { team: a id: 1 }] [history jobs { team: a id: 1 } hours] [query log]
    [query jobs { where: { status: open } select: [title] }] [query people { where: { age: { gt: 1 } } }]
    [query jobs { orderBy: [parts due] where: { title: /a } }] [splitPoints jobs 2] [describeTable jobs]"#,
    r#"[search jobs { query: { bool: { should: [{ phrase: { field: title text: "leaking valve" } }
        { fuzzy: { field: title value: pomp } } { range: { field: hours gt: 1 } }
        { nested: { path: parts query: { term: { field: parts.name value: seal } } } }
        { nearest: { field: shape vector: [1 1] } }] } } highlight: { fields: title } count: true
        aggregations: { a: { groupByField: { field: status } } b: { groupByGeoGrid: { field: site precision: 3 } }
        c: { dateHistogram: { field: due interval: month } } } }]
    [search jobs { sort: status collapse: hours query: { prefix: { field: status value: "" } } }]"#,
    r#"[update jobs { team: a id: 1 } { increment: { hours: 1 } set: { status: x } }] [put log { team: a }]
    [put jobs { team: b id: 3 title: new }] [delete jobs { team: a id: 2 }] [search jobs]
    [put people { PartitionKey: a RowKey: b age: 1 }] [createTable more { key: { id: binary } }]"#,
    r#"[readTunnel jobs feed] [checkpoint jobs feed $last] [readTunnel jobs feed]
    [readTunnel jobs feed { channel: 1 }] [stats] [advise] [export]"#,
    r#"[getColumns wide { team: a id: 1 } { from: c1 limit: 3 }] [history wide { team: a id: 1 } c1]
    [update wide { team: a id: 1 } { set: { c1: 1 } remove: [c2] }] [query wide] [delete wide { team: a id: 1 }]"#,
    r#"[alterTable jobs { maxVersions: 1 ttlSeconds: 1 indexes: { byDue: { key: [due parts] } } }]
    [dropTable log { discardUnsent: true }] [compact] [count jobs]"#,
    r#"[sql "SELECT *, year(due), upper(title), parts -> '$[0]' FROM jobs ORDER BY hours"] [sql "DESCRIBE jobs"]
    [sql "UPDATE jobs SET hours = hours + 1"]"#,
];

/// With more cells than a row's own record takes.
pub fn wide_row() -> String {
    let cells: String = (0..513).map(|number| format!(" c{number}: 1")).collect();
    format!("[put wide {{ team: a id: 1 {cells} }}]")
}
