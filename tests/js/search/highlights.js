import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { gives, times } from "../behaviour/support.js";
import { dice } from "./model/rows.js";
import { match, setUp } from "./support.js";

async function fragments(t, text, query, { field = "text", ...options } = {}) {
  const { table } = await setUp(t, { text: field }, [{ text }]);
  const { hits } = await table.search({ query, select: [], highlight: { fields: "text", ...options } });
  return hits[0].highlights.text;
}

const ENTITIES = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&amp;": "&" };

describe("highlights", () => {
  test("escape all of the text, within marks too", async (t) => {
    await gives(fragments(t, `<img alt="x" title='fox'> & </mark>`, match("fox")), [
      "&lt;img alt=&quot;x&quot; title=&#39;<mark>fox</mark>&#39;&gt; &amp; &lt;/mark&gt;",
    ]);
    const field = { type: "text", analyzer: "split", delimiter: "," };
    await gives(fragments(t, "a,<b>", match("<b>"), { field }), ["a,<mark>&lt;b&gt;</mark>"]);
  });

  test("mark the text as it was written", async (t) => {
    await gives(fragments(t, "İyi IŞIK", match("isik")), ["İyi <mark>IŞIK</mark>"]);
    await gives(fragments(t, "北方的北京大学", match("北京大学")), ["北方的<mark>北京大学</mark>"]);
    const field = { type: "text", analyzer: "english" };
    await gives(fragments(t, "It leaked", match("leaks"), { field }), ["It <mark>leaked</mark>"]);
  });

  test("mark a phrase only where it is whole, and nothing that the query rules out", async (t) => {
    const phrase = { phrase: { field: "text", text: "red fox" } };
    await gives(fragments(t, "fox red fox", phrase), ["fox <mark>red</mark> <mark>fox</mark>"]);
    const query = { bool: { should: [match("fox"), { bool: { mustNot: match("red") } }] } };
    await gives(fragments(t, "red fox", query), ["red <mark>fox</mark>"]);
  });

  test("keep to the number and size of fragments", async (t) => {
    const text = times(5, () => `${"word ".repeat(40)}fox`).join(" ");
    const found = await fragments(t, [text, text], match("fox"), { fragments: 6, fragmentSize: 30 });
    assert.equal(found.length, 6);
    for (const html of found) assert.match(html, /^(word ){0,2}<mark>fox<\/mark>( word){0,5}$/);
  });

  test("of random text are pieces of it, with every match and no other markup", async (t) => {
    const d = dice(1);
    const pieces = [
      " fox ",
      " fox ",
      "<",
      ">",
      "&",
      "&lt;",
      '"',
      "'",
      " ",
      "é",
      "e\u0301",
      "😀",
      "京",
      "<mark>",
    ];
    const rows = times(300, () => ({ text: d.some(1, 40, () => d.pick(pieces)).join("") }));
    const { table } = await setUp(t, { text: "text" }, rows);
    for (const fragmentSize of [1, 2, 7, 20, Infinity]) {
      const highlight = { fields: "text", fragmentSize, fragments: Infinity };
      const { hits } = await table.search({ query: match("fox"), limit: 300, highlight });
      for (const { row, highlights } of hits) {
        assert.equal(highlights.text.join().split("<mark>fox</mark>").length, row.text.split("fox").length);
        for (const html of highlights.text.map((it) => it.replaceAll("<mark>fox</mark>", "fox"))) {
          assert.doesNotMatch(html, /[<>"']/);
          assert.ok(row.text.includes(html.replace(/&.+?;/g, (entity) => ENTITIES[entity])), html);
        }
      }
    }
  });

  test("reach into key columns and nested objects", async (t) => {
    const fields = { p: "text", parts: { type: "nested", fields: { name: "text" } } };
    const { table } = await setUp(t, fields, [{ parts: [{ name: "bolt" }, { name: "red nut" }] }]);
    const must = [match("a", "p"), { nested: { path: "parts", query: match("nut", "parts.name") } }];
    const { hits } = await table.search({
      query: { bool: { must } },
      highlight: { fields: ["p", "parts.name"] },
    });
    assert.deepEqual(hits[0].highlights, { p: ["<mark>a</mark>"], "parts.name": ["red <mark>nut</mark>"] });
  });
});
