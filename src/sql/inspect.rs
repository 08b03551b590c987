//! `SHOW`, `DESCRIBE` and `EXPLAIN`.

use super::plan::{Node, Program, Scan, Search};
use super::syntax::JoinKind;
use crate::model::Result;
use crate::model::reply::Access;
use crate::model::value::{Owned, Value};
use crate::table::catalog::{Catalog, Table};

fn texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> Owned {
    Owned::array(texts.into_iter().map(|text| Owned::text(text)))
}

pub fn tables(catalog: &Catalog) -> Vec<Owned> {
    catalog.listed().map(|table| Owned::object([("name", Owned::text(&table.name))])).collect()
}

/// The other columns' names may be from rows that a confined caller does not reach.
pub fn columns(table: &Table, is_confined: bool) -> Vec<Owned> {
    let describe = |(at, name): (usize, _)| {
        let (kind, key) = (table.key.get(at).map_or("any", |key| key.kind.name()), at < table.key.len());
        Owned::object([
            ("name", Value::String(name).into()),
            ("type", Owned::text(kind)),
            ("key", Value::Bool(key).into()),
        ])
    };
    table
        .known_columns()
        .take(if is_confined { table.key.len() } else { usize::MAX })
        .enumerate()
        .map(describe)
        .collect()
}

pub fn indexes(table: &Table) -> Vec<Owned> {
    let describe = |name: &str, kind, columns| {
        Owned::object([("name", Owned::text(name)), ("type", Owned::text(kind)), ("columns", columns)])
    };
    let secondary =
        table.indexes.iter().map(|index| describe(&index.spec.name, "secondary", texts(&index.spec.key)));
    let search = table
        .search_indexes
        .iter()
        .map(|it| describe(&it.spec.name, "search", texts(it.spec.fields.iter().map(|field| &field.name))));
    [describe("PRIMARY", "key", texts(table.key.iter().map(|column| &column.name)))]
        .into_iter()
        .chain(secondary)
        .chain(search)
        .collect()
}

/// One line for each operator, indented below the one that takes its rows.
pub struct Explanation<'a> {
    pub searches: &'a [Search],
    pub lines: Vec<Owned>,
}

impl Explanation<'_> {
    fn add(&mut self, depth: usize, line: &str) {
        self.lines.push(Owned::object([("plan", Owned::text(&("  ".repeat(depth) + line)))]));
    }

    pub fn program(&mut self, program: &Program, depth: usize) -> Result<()> {
        self.node(&program.root, depth)?;
        program.subqueries.iter().try_for_each(|subquery| {
            self.add(
                depth,
                if subquery.is_correlated { "subquery for each set of outer values" } else { "subquery" },
            );
            self.program(&subquery.program, depth + 1)
        })
    }

    fn node(&mut self, node: &Node, depth: usize) -> Result<()> {
        let (line, inputs): (String, Vec<&Node>) = match node {
            Node::Project(input, _) => return self.node(input, depth),
            Node::Values(_) => ("values".into(), Vec::new()),
            Node::Scan(scan) => (self.scan(scan)?, Vec::new()),
            Node::Filter(input, _) => ("filter".into(), vec![input]),
            Node::Group(group) => {
                ((if group.keys.is_empty() { "aggregate" } else { "group" }).into(), vec![&group.input])
            }
            Node::Distinct(input, _) => ("distinct".into(), vec![input]),
            Node::Sort(input, _, wanted) => {
                (wanted.map_or("sort".into(), |wanted| format!("sort, keeping {wanted}")), vec![input])
            }
            Node::Limit(input, ..) => ("limit".into(), vec![input]),
            Node::Union(members) => ("union".into(), members.iter().collect()),
            Node::Join(join) => {
                let kind = [(JoinKind::Left, "left "), (JoinKind::Right, "right ")]
                    .into_iter()
                    .find(|it| it.0 == join.kind)
                    .map_or("", |it| it.1);
                let method =
                    if join.sides[0].keys.is_empty() { "of all pairs" } else { "by look-up or hash" };
                (format!("{kind}join {method}"), join.sides.iter().map(|side| &side.node).collect())
            }
        };
        self.add(depth, &line);
        inputs.into_iter().try_for_each(|input| self.node(input, depth + 1))
    }

    fn scan(&self, scan: &Scan) -> Result<String> {
        let query = scan.query(None)?;
        let plan = scan.table_plan(&query)?;
        let access = match (scan.search, plan.index, plan.access) {
            (Some(search), ..) => format!("search index {}", self.searches[search].index),
            (_, Some(index), _) => {
                format!("{}index {}", if plan.is_covered { "covering " } else { "" }, index.spec.name)
            }
            (.., Access::Point) => "key".into(),
            (.., Access::Partition) => "partition".into(),
            (.., Access::Range) => "key range".into(),
            _ => "full scan".into(),
        };
        let order =
            if plan.must_sort { ", sorted" } else { if query.order.is_empty() { "" } else { ", in order" } };
        Ok(format!(
            "read {} by {access}{order}{}",
            scan.table.name,
            query.limit.map_or(String::new(), |limit| format!(", limit {limit}"))
        ))
    }
}
