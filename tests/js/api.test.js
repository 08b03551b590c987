// docs/api.md against what the package exports and declares.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import ts from "typescript";

import { root } from "../../pkg-scripts/setup.js";

const read = (...path) => readFileSync(join(root, ...path), "utf8");
const page = read("docs", "api.md");

const entries = Object.entries(JSON.parse(read("package.json")).exports)
  .filter(([, { types }]) => types)
  .map(([path, { types }]) => ({ name: `tabletide${path.slice(1)}`, file: join(root, types) }));
const program = ts.createProgram(
  entries.map(({ file }) => file),
  { module: ts.ModuleKind.NodeNext },
);
const checker = program.getTypeChecker();

function declared({ file }) {
  return checker
    .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))
    .map((symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol));
}

/** Without those that it inherits from JavaScript's own classes. */
function publicMembers(symbol) {
  return checker
    .getDeclaredTypeOfSymbol(symbol)
    .getProperties()
    .filter(
      ({ declarations: [member] }) =>
        ts.isIdentifier(member.name) &&
        !program.isSourceFileDefaultLibrary(member.getSourceFile()) &&
        !(ts.getCombinedModifierFlags(member) & ts.ModifierFlags.NonPublicAccessibilityModifier),
    )
    .map(({ name }) => name);
}

/** The names with which the pieces of code in `text` begin. */
const namesIn = (text) => Array.from(text.matchAll(/`(?:new )?(\w*)[^`]*`/g), ([, name]) => name);
const missing = (names, among) => names.filter((name) => !among.includes(name));

/** The sections whose heading names the class. */
const sectionsOn = (name) =>
  page
    .split(/^## /m)
    .filter((text) => text.split("\n")[0].split(/\W+/).includes(name))
    .join("\n");

for (const entry of entries) {
  test(`every export of ${entry.name} is in the reference`, async () => {
    // That one loads in workerd only.
    const atRunTime = entry.name === "tabletide/edge" ? [] : Object.keys(await import(entry.name));
    assert.notEqual(declared(entry).length, 0);
    assert.ok(page.includes(`| \`${entry.name}\` |`));
    assert.deepEqual(
      missing(
        [...atRunTime, ...declared(entry).map(({ name }) => name.replace("_default", "default"))],
        namesIn(page),
      ),
      [],
    );
  });
}

for (const symbol of declared(entries[0]).filter(({ flags }) => flags & ts.SymbolFlags.Class)) {
  test(`the reference has the members of ${symbol.name}`, () => {
    const [text, members] = [sectionsOn(symbol.name), publicMembers(symbol)];
    assert.notEqual(text, "");
    if (!text.includes("| Member |")) return assert.deepEqual(missing(members, namesIn(text)), []);
    const listed = namesIn(text.match(/^\| `[^|]*/gm).join(""));
    assert.deepEqual(missing(members, listed), []);
    assert.deepEqual(missing(listed, [...members, "message"]), [], "these do not exist");
  });
}

test("the reference's links lead to headings that exist", () => {
  const anchor = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const broken = Array.from(page.matchAll(/\]\(([\w.-]*)#([\w-]+)\)/g)).filter(
    ([, file, name]) =>
      !read("docs", file || "api.md")
        .match(/(?<=^#+ ).+/gm)
        .map(anchor)
        .includes(name),
  );
  assert.deepEqual(
    broken.map(([link]) => link),
    [],
  );
});
