//! CSV, JSON and JSON Lines: an import's options, and then its file. The table is exported again.

use tabletide::model::value::Owned;
use tabletide::model::{Result, parse};
use tabletide::transfer::{Export, Import};

use super::{Target, parts, simulate, text_seeds};
use crate::node::{IMAGES, Node, seen};
use crate::notation;

pub const TARGET: Target = Target { name: "rows", is_text: true, seeds: || text_seeds(FILES), run };

fn run(choice: u8, data: &[u8]) {
    let (choice, parts) = (usize::from(choice), parts(data));
    let (table, format) = (["log", "people"][choice & 1], ["csv", "json", "jsonl"][choice / 2 % 3]);
    simulate(async move |tab| {
        let node = IMAGES.server.open(&tab).await;
        let (options, file) = (notation::value(&parts[0]), parts[1..].concat());
        if seen(import(&node, Some(table), options, file.chunks(256 - choice)).await).is_some() {
            seen(export(&node, Some(table), notation::value(format!("{{ format: {format} }}"))).await);
        }
    });
}

pub async fn import(
    node: &Node,
    table: Option<&str>,
    options: Owned,
    chunks: std::slice::Chunks<'_, u8>,
) -> Result<()> {
    let options = Owned::array([options]);
    let options = parse::arguments(&options.0)?.take("the options");
    let mut import = Import::start(node.database.clone(), table, options).await?;
    loop {
        for chunk in chunks.clone() {
            import.feed(chunk).await?;
        }
        if import.end().await?.is_some() {
            return Ok(());
        }
    }
}

pub async fn export(node: &Node, table: Option<&str>, options: Owned) -> Result<Vec<u8>> {
    let (options, mut file) = (Owned::array([options]), Vec::new());
    let options = parse::arguments(&options.0)?.take("the options");
    let mut export = Export::start(node.database.clone(), table, options).await?;
    while let Some(chunk) = export.next().await? {
        file.extend(chunk);
    }
    Ok(file)
}

const FILES: &str = r#"
{}
~~
team,id,text,n,when,flag
a,1,"x ""y"", z",1.5e3,2024-01-31T10:00:00.123Z,TRUE
b,2,'=1,"1,234.5",1/31/2024 10:00 PM,false

{ format: csv decimalMark: , dateOrder: dayFirst types: { a: bigint b: date c: guid d: binary e: json f: double } }
~~
sep=;
team;a;b;c;d;e;f
a;5;31.01.2024 10:00;c9da6455-213d-42c9-9a79-3e9149a57833;AP8=;[1,{}];1.234,5
b;-9;ms:8640000000000000;;;null;NaN

{}
~~
team	a	a@type	b	b@type
a	5	Edm.Int64	2024-01-31	DateTime

{}
~~
[{"team":"a","big":9007199254740993,"x":[1.5,{"y":"\u00e9\"]"}],"z":null}, {"team":"b","d":{"$date":"2024-01-31T10:00:00Z"}}]

{ format: jsonl types: { d: date } }
~~
{"team":"a","d":"2024-01-31","n":"5","n@odata.type":"Edm.Int64"}
{"team":"b","b":{"$binary":"AP8="},"i":{"$bigint":"5"}}
"#;
