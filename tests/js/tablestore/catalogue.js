// A small table with search indexes, and short ways to ask them.

import { TableStore, plain, row } from "./client.js";

export const field = (fieldName, type, more) => ({
  fieldName,
  fieldType: TableStore.FieldType[type],
  index: true,
  enableSortAndAgg: !["TEXT", "NESTED", "VECTOR"].includes(type),
  ...more,
});

const FLAT = [
  field("title", "TEXT", { enableHighlighting: true }),
  field("kind", "KEYWORD"),
  field("stock", "LONG"),
  field("price", "DOUBLE"),
  field("sold", "BOOLEAN"),
  field("tags", "KEYWORD", { isAnArray: true }),
  field("place", "GEO_POINT"),
  field("day", "DATE", { dateFormats: ["yyyy/MM/dd HH:mm"] }),
  field("shape", "VECTOR", { vectorOptions: { dataType: 2, dimension: 2, metricType: 0 } }),
  field("grams", "TEXT", {
    isVirtualField: true,
    sourceFieldNames: ["kind"],
    analyzer: "fuzzy",
    analyzerParameter: { minChars: 2, maxChars: 3 },
  }),
  field("pieces", "TEXT", {
    isVirtualField: true,
    sourceFieldNames: ["title"],
    analyzer: "split",
    analyzerParameter: { delimiter: "," },
  }),
];
const SCREWS = field("screws", "NESTED", { fieldSchemas: [field("size", "LONG")] });
const PARTS = field("parts", "NESTED", {
  fieldSchemas: [field("name", "TEXT"), field("count", "LONG"), SCREWS],
});

const part = (name, count, ...sizes) => ({ name, count, screws: sizes.map((size) => ({ size })) });
export const ROWS = [
  {
    title: "Red pump, small",
    kind: "pump",
    stock: 1n,
    price: 1.5,
    sold: true,
    tags: '["a","b"]',
    place: "10,10",
    day: "2024/01/31 23:00",
    shape: "[0,0]",
    parts: JSON.stringify([part("steel lid", 1, 3), part("rubber seal", 5), part("steel base", 9, 4, 8, 9)]),
  },
  {
    title: "Pump for a <red> pump",
    kind: "pump",
    stock: 2n,
    price: 4,
    sold: false,
    tags: '["b"]',
    place: "10,11",
    day: "2024/02/01 01:00",
    shape: "[1,0]",
    parts: JSON.stringify([part("steel rod", 2)]),
  },
  {
    title: "Blue valve",
    kind: "valve",
    stock: 35n,
    price: 10,
    tags: "[]",
    place: "-40,100",
    day: "2024/04/10 12:00",
    shape: "[5,5]",
  },
  { title: "Hose", kind: "hose", unindexed: true },
].map((columns, id) => row(id, columns));

export async function createCatalogue(create) {
  const table = await create("catalogue");
  await table.fill(ROWS);
  for (const [indexName, fieldSchemas] of Object.entries({
    flat: FLAT,
    deep: [field("price", "DOUBLE"), PARTS],
  })) {
    await table.on("createSearchIndex", { indexName, schema: { fieldSchemas } });
  }
  return table;
}

export const query = (kind, options) => ({
  queryType: TableStore.QueryType[`${kind}_QUERY`],
  query: options,
});
export const ALL = query("MATCH_ALL");
export const bool = (options) => query("BOOL", { minimumShouldMatch: 0, ...options });
export const term = (fieldName, value) => query("TERM", { fieldName, term: value });
export const match = (fieldName, text, more) => query("MATCH", { fieldName, text, ...more });
export const sorted = (...sorters) => ({ sort: { sorters } });
export const [ASC, DESC] = [{ order: 0 }, { order: 1 }];
export const returning = (type, returnNames) => ({
  returnType: TableStore.ColumnReturnType[`RETURN_${type}`],
  returnNames,
});

export const idsOf = ({ rows }) => rows.map((it) => Number(plain(it).id));
