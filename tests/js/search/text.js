// What each analyzer finds.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { gives } from "../behaviour/support.js";
import { match, setUp } from "./support.js";

const ENGLISH = { type: "text", analyzer: "english" };
const SPLIT = { type: "text", analyzer: "split", delimiter: "," };

/** A field, its texts, and for each search the places of the texts that have all its words. */
const EXAMPLES = {
  "Turkish, whichever I is typed": [
    "text",
    ["İSTANBUL'da ışık", "Isparta'nın gülü", "şoför ÇAĞRI"],
    { istanbul: [0], Istanbul: [0], IŞIK: [0], isik: [0], ısparta: [1], "sofor cagri": [2] },
  ],
  "Indonesian, with doubled words and no English stems": [
    "text",
    ["Anak-anak bermain", "hari Jum'at", "kelas pagi"],
    { anak: [0], "ANAK-ANAK": [0], "jum'at": [1], kelas: [2], kela: [], main: [] },
  ],
  "Chinese without spaces": [
    "text",
    ["我在北京大学读书", "南京的北方", "买了iPhone15手机"],
    { 北京: [0], 北京大学: [0], 京: [0, 1], 京北: [], iphone15: [2], 手机: [2] },
  ],
  "Japanese, in either width, with its voicing marks": [
    "text",
    ["東京タワーへ行く", "京都のｶﾞｽ", "カスを捨てる"],
    { 東京: [0], 京都: [1], タワー: [0], ﾀﾜｰ: [0], ガス: [1], カス: [2] },
  ],
  "accents, composed or not, and ligatures": [
    "text",
    ["Café", "cafe\u0301", "Straße Œuvre", "ﬁn Łódź", "ΟΔΟΣ"],
    { cafe: [0, 1], CAFÉ: [0, 1], "strasse oeuvre": [2], "fin lodz": [3], οδός: [4] },
  ],
  "no word in punctuation alone": ["text", ["?!", "a"], { "?!": [], "": [] }],
  "English stems": [
    ENGLISH,
    ["Leaking valves", "the valve leaked", "a leek"],
    { leaks: [0, 1], "valve leak": [0, 1], leeks: [2] },
  ],
  "whole pieces between delimiters": [
    SPLIT,
    ["New York, Köln", "York,,C++"],
    { "new york": [0], york: [1], koln: [0], "c++": [1], c: [], "KÖLN , new york": [0] },
  ],
  "any part of a word by n-grams": [
    { type: "text", analyzer: "ngram", minGram: 2, maxGram: 3 },
    ["XK-20481", "abc bcd", "abcd"],
    { "048": [0], 20481: [0], xk: [0], bc: [1, 2], abcd: [2], 2081: [] },
  ],
};

describe("text", () => {
  for (const [name, [field, texts, searches]] of Object.entries(EXAMPLES)) {
    test(`match finds ${name}`, async (t) => {
      const { find } = await setUp(
        t,
        { text: field },
        texts.map((text) => ({ text })),
      );
      for (const [text, ids] of Object.entries(searches))
        await gives(find(match(text, "text", { operator: "and" })), ids, text);
    });
  }

  test("a phrase does not run from one item of an array into the next", async (t) => {
    const { find } = await setUp(t, { text: "text" }, [{ text: ["red", "fox"] }, { text: "Red, fox!" }]);
    await gives(find({ phrase: { field: "text", text: "red fox" } }), [1]);
  });

  test("patterns are folded on text, and exact on keywords", async (t) => {
    const { find } = await setUp(t, { text: "text", tag: { type: "keyword", column: "text" } }, [
      { text: "Işık" },
      { text: "a*b" },
      { text: "axb" },
    ]);
    await gives(find({ prefix: { field: "text", value: "İŞ" } }), [0]);
    await gives(find({ fuzzy: { field: "text", value: "IŞIL" } }), [0]);
    await gives(find({ prefix: { field: "tag", value: "is" } }), []);
    await gives(find({ wildcard: { field: "tag", value: "a*b" } }), [1, 2]);
    await gives(find({ wildcard: { field: "tag", value: "a\\*b" } }), [1]);
  });

  test("a prefix of several Chinese letters finds the text that has them", async (t) => {
    const { find } = await setUp(t, { text: "text" }, [{ text: "北京大学" }, { text: "北方" }]);
    await gives(find({ prefix: { field: "text", value: "北" } }), [0, 1]);
    await gives(find({ prefix: { field: "text", value: "北京" } }), [0]);
  });

  test("the longest fuzzy value, in letters of four bytes, takes two edits", async (t) => {
    const rows = [61, 65, 66, 1000].map((length) => ({ tag: "😀".repeat(length) }));
    const { find } = await setUp(t, { tag: "keyword" }, rows);
    await gives(find({ fuzzy: { field: "tag", value: "😀".repeat(63) } }), [0, 1]);
  });

  for (const [name, field, text] of [
    ["split", SPLIT, "new york"],
    ["stemmed", ENGLISH, "leak leaking"],
  ]) {
    test(`a match of all words in a plain and a ${name} field finds what either does`, async (t) => {
      const { find } = await setUp(t, { plain: "text", other: field }, [{ plain: text }, { other: text }]);
      const inFields = (fields) => find(match(text, fields, { operator: "and" }));
      assert.deepEqual([await inFields("plain"), await inFields("other")], [[0], [1]]);
      await gives(inFields(["plain", "other"]), [0, 1]);
    });
  }
});
