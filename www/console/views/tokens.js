// Signs tokens in the page. The key goes nowhere.

import { signSas } from "tabletide/sas";

import {
  alertLine,
  attempt,
  box,
  button,
  card,
  checkField,
  element,
  field,
  fill,
  form,
  input,
  note,
  select,
  statusLine,
  submitButton,
} from "../dom.js";
import { moment } from "../format.js";

const TABLE_PERMISSIONS = { r: "Read", a: "Add", u: "Update", d: "Delete" };
const ACCOUNT_PERMISSIONS = {
  r: "Read",
  w: "Write",
  d: "Delete",
  l: "List",
  a: "Add",
  c: "Create",
  u: "Update",
};
const RESOURCES = { s: "Service", c: "Tables", o: "Rows" };
const LIFETIMES = {
  900: "15 minutes",
  3600: "1 hour",
  86400: "1 day",
  604800: "7 days",
  31536000: "1 year",
  "": "As the policy says",
};

/**
 * @param {string} title
 * @param {Record<string, string>} labels By letter.
 * @param {string} chosen
 * @returns {{ element: HTMLElement, letters: () => string }}
 */
function letterSet(title, labels, chosen) {
  const ticks = Object.keys(labels).map((value) =>
    input({ type: "checkbox", value, checked: chosen.includes(value) }),
  );
  return {
    element: element(
      "fieldset",
      {},
      element("legend", {}, title),
      box(
        "bar",
        ticks.map((tick) => checkField(labels[tick.value], tick)),
      ),
    ),
    letters: () => ticks.map((tick) => (tick.checked ? tick.value : "")).join(""),
  };
}

/** @type {(token: string) => HTMLElement} */
function tokenCard(token) {
  const [expiry, outcome, alert] = [new URLSearchParams(token).get("se"), statusLine(), alertLine()];
  const copy = () => navigator.clipboard.writeText(token).then(() => (outcome.textContent = "Copied."));
  return card(
    "Signed token",
    element("textarea", { className: "code", rows: 3, readOnly: true, value: token, ariaLabel: "Token" }),
    note(
      expiry
        ? `Whoever has it can use it until ${moment(Date.parse(expiry))}.`
        : "It lasts as long as its policy.",
    ),
    box(
      "bar",
      button("Copy", () => attempt(alert, copy)),
      outcome,
    ),
    alert,
  );
}

/** @type {(controls: Record<string, HTMLInputElement>) => Record<string, string>} */
const filledIn = (controls) =>
  Object.fromEntries(Object.entries(controls).flatMap(([name, { value }]) => (value ? [[name, value]] : [])));

/** @param {import("../connection.js").Context} context */
export function tokensView({ connection: { owner }, table }) {
  const account = input({ required: true, value: owner?.account ?? "" });
  const key = input({
    type: "password",
    required: !owner,
    placeholder: owner ? "The one you signed in with" : "",
  });
  const scope = select({ table: "One table", account: "The whole account" }, { onchange: () => drawScope() });
  const [lifetime, ipRange, httpsOnly] = [
    select(LIFETIMES, { value: "3600" }),
    input({ placeholder: "Any" }),
    input({ type: "checkbox" }),
  ];
  const terms = {
    table: input({ required: true, value: table?.name ?? "" }),
    partition: input({ placeholder: "All" }),
    policy: input({ placeholder: "None" }),
  };
  const range = { startPartition: input(), startRow: input(), endPartition: input(), endRow: input() };
  const [onTable, onAccount, resources] = [
    letterSet("Permissions", TABLE_PERMISSIONS, "r"),
    letterSet("Permissions", ACCOUNT_PERMISSIONS, "rl"),
    letterSet("Resources", RESOURCES, "sco"),
  ];
  const [scoped, result] = [box("view"), box("view")];
  const rangeFields = [
    field("First partition", range.startPartition),
    field("First row", range.startRow),
    field("Last partition", range.endPartition),
    field("Last row", range.endRow),
  ];
  const tableFields = [
    box(
      "fields",
      field("Table name", terms.table),
      field("Partition", terms.partition),
      field("Stored policy", terms.policy),
    ),
    element(
      "details",
      {},
      element("summary", {}, "A range of keys"),
      box("fields", rangeFields),
      note("Bounds are inclusive. Write an integer in decimal, and a binary in base64."),
    ),
    onTable.element,
  ];
  const drawScope = () =>
    fill(scoped, scope.value === "table" ? tableFields : [resources.element, onAccount.element]);

  async function sign() {
    fill(result);
    const isForTable = scope.value === "table";
    const permissions = (isForTable ? onTable : onAccount).letters();
    const token = await signSas({
      account: account.value.trim(),
      key: key.value.trim() || (owner?.key ?? ""),
      ...(isForTable ? filledIn({ ...terms, ...range }) : { resourceTypes: resources.letters() }),
      ...filledIn({ ipRange }),
      ...(permissions && { permissions }),
      ...(lifetime.value && { expiresInSeconds: Number(lifetime.value) }),
      httpsOnly: httpsOnly.checked,
    });
    fill(result, tokenCard(token));
  }

  drawScope();
  const builder = form(
    sign,
    box("fields", field("Account", account), field("Account key", key), field("Scope", scope)),
    scoped,
    box("fields", field("Lasts", lifetime), field("IP address or range", ipRange)),
    checkField("HTTPS only", httpsOnly),
    box("bar", submitButton("Sign")),
  );
  // A token on show would no longer be what the form says.
  builder.addEventListener("input", () => fill(result));
  return [
    card("Token builder", note("It is signed in this page. The key is neither sent nor saved."), builder),
    result,
  ];
}
