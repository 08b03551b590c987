// The filter above the rows: conditions that must all hold.

import { box, button, element, fill, form, input, select, submitButton } from "../dom.js";
import { TYPES, fromText } from "../values.js";

const OPERATORS = {
  eq: "=",
  ne: "≠",
  lt: "<",
  lte: "≤",
  gt: ">",
  gte: "≥",
  prefix: "starts with",
  regex: "matches",
  exists: "is there",
  missing: "is missing",
};

/** @typedef {import("tabletide").Where} Where */

/**
 * @param {Map<string, string>} types Of the columns that have been seen.
 * @param {() => void} onRemove
 * @returns {{ element: HTMLElement, column: HTMLElement, where: () => Where[] }}
 */
function condition(types, onRemove) {
  const column = input({ ariaLabel: "Column", placeholder: "Column" });
  const operator = select(OPERATORS, { ariaLabel: "Operator" });
  const value = input({ ariaLabel: "Value", placeholder: "Value" });
  const type = select(TYPES, { ariaLabel: "Type" });
  column.setAttribute("list", "columns");
  column.oninput = () => (type.value = types.get(column.value) ?? type.value);
  operator.onchange = () => (value.disabled = type.disabled = ["exists", "missing"].includes(operator.value));
  const test = () => {
    if (value.disabled) return { exists: operator.value === "exists" };
    return {
      [operator.value]:
        operator.value === "regex" ? value.value : fromText(value.value, type.value, column.value),
    };
  };
  return {
    element: box(
      "condition",
      column,
      operator,
      value,
      type,
      button("×", onRemove, { ariaLabel: "Remove condition", className: "quiet" }),
    ),
    column,
    where: () => (column.value ? [{ [column.value.replace(/^\$/, "$$$$")]: test() }] : []),
  };
}

/**
 * @param {(where: Where) => unknown} onApply
 * @returns {{ element: HTMLElement, learn: (column: string, type: string | undefined) => void }}
 */
export function filterForm(onApply) {
  /** @type {Map<string, string>} */
  const types = new Map();
  /** @type {Set<ReturnType<typeof condition>>} */
  const conditions = new Set();
  const [list, suggestions] = [box("conditions"), element("datalist", { id: "columns" })];
  const more = button("Add condition", () => add().column.focus());
  const apply = () => {
    const clauses = [...conditions].flatMap(({ where }) => where());
    return onApply(clauses.length > 0 ? { $and: clauses } : {});
  };
  const made = form(apply, box("filter", list, box("bar", submitButton("Filter"), more)), suggestions);

  function add() {
    const added = condition(types, () => {
      conditions.delete(added);
      added.element.remove();
      (conditions.size > 0 ? more : add().column).focus();
      made.requestSubmit();
    });
    conditions.add(added);
    list.append(added.element);
    return added;
  }

  add();
  return {
    element: made,
    learn(column, type) {
      if (!type || types.has(column)) return;
      types.set(column, type);
      fill(
        suggestions,
        [...types.keys()].map((value) => element("option", { value })),
      );
    },
  };
}
