// The console's building blocks. A string that is passed to one of them only ever becomes text.

/** @typedef {Node | string | false | undefined} Child */

/** @type {(children: (Child | Child[])[]) => (Node | string)[]} */
const present = (children) => /** @type {(Node | string)[]} */ (children.flat().filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

/** @type {(parent: Element, ...children: (Child | Child[])[]) => void} */
export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/** @type {(className: string, ...children: (Child | Child[])[]) => HTMLDivElement} */
export const box = (className, ...children) => element("div", { className }, ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const note = (...children) => element("p", { className: "note" }, ...children);

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => element("p", { className: "empty" }, text);

/** @type {() => HTMLElement} */
export const statusLine = () => element("p", { role: "status", className: "note" });

/** @type {() => HTMLElement} */
export const alertLine = () => element("p", { role: "alert" });

/** @type {(title: string, ...children: (Child | Child[])[]) => HTMLElement} */
export const card = (title, ...children) =>
  element("section", { className: "card", ariaLabel: title }, element("h2", {}, title), ...children);

/** @type {(text: string, onclick: () => unknown, properties?: Partial<HTMLButtonElement>) => HTMLButtonElement} */
export const button = (text, onclick, properties) =>
  element("button", { type: "button", onclick: () => void onclick(), ...properties }, text);

/** @type {(text: string) => HTMLButtonElement} */
export const submitButton = (text) => element("button", { className: "primary" }, text);

/** @type {(properties?: Partial<HTMLInputElement>) => HTMLInputElement} */
export const input = (properties) =>
  Object.assign(element("input", { autocomplete: "off", spellcheck: false }), properties);

/** @type {(text: string, control: HTMLElement) => HTMLLabelElement} */
export const field = (text, control) =>
  element(
    "label",
    { className: "field" },
    element("span", {}, text),
    Object.assign(control, { ariaLabel: text }),
  );

/** @type {(text: string, control: HTMLInputElement, ...rest: Child[]) => HTMLLabelElement} */
export const checkField = (text, control, ...rest) =>
  element("label", { className: "check" }, control, element("span", {}, text), ...rest);

/**
 * @param {readonly string[] | Record<string, string>} choices Values, or labels by value.
 * @param {Partial<HTMLSelectElement>} [properties]
 * @returns {HTMLSelectElement}
 */
export function select(choices, properties) {
  const pairs = Array.isArray(choices) ? choices.map((value) => [value, value]) : Object.entries(choices);
  const options = pairs.map(([value, label]) => element("option", { value }, label));
  return Object.assign(element("select", {}, options), properties);
}

/**
 * Runs `work`, and shows its error if it has one.
 * @param {HTMLElement} alert
 * @param {() => unknown} work
 * @returns {Promise<void>}
 */
export async function attempt(alert, work) {
  alert.textContent = "";
  try {
    await work();
  } catch (error) {
    alert.textContent = /** @type {Error} */ (error).message;
  }
}

/**
 * A form that shows its own error. While busy it ignores a submit, as a disabled button would lose the focus.
 * @param {() => unknown} onSubmit
 * @param {...(Child | Child[])} children
 * @returns {HTMLFormElement}
 */
export function form(onSubmit, ...children) {
  const alert = alertLine();
  const made = element("form", {}, ...children, alert);
  made.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (made.ariaBusy) return;
    made.ariaBusy = "true";
    await attempt(alert, onSubmit);
    made.ariaBusy = null;
  });
  return made;
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child | Child[]} content
 * @returns {Promise<void>} Resolves once it has closed.
 */
export function dialog(title, content) {
  const made = element("dialog", { ariaLabel: title }, element("h2", {}, title));
  made.append(...present([content(() => made.close())]));
  document.body.append(made);
  made.showModal();
  return new Promise((resolve) => made.addEventListener("close", () => resolve(made.remove())));
}

/**
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export async function isConfirmed(question, consequence, verb) {
  let hasAgreed = false;
  await dialog(question, (close) => [
    element("p", {}, consequence),
    box(
      "bar end",
      button("Cancel", close),
      button(verb, () => ((hasAgreed = true), close()), { className: "danger" }),
    ),
  ]);
  return hasAgreed;
}

/**
 * A table that the keyboard can scroll.
 * @param {string} label
 * @param {(string | HTMLTableCellElement)[]} headings
 * @param {(Child | HTMLTableCellElement)[][]} rows
 * @returns {HTMLElement}
 */
export function grid(label, headings, rows) {
  /** @type {(tag: "th" | "td", cells: Child[]) => HTMLElement} */
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => (cell instanceof HTMLTableCellElement ? cell : element(tag, {}, cell))),
    );
  const table = element(
    "table",
    { ariaLabel: label },
    element("thead", {}, line("th", headings)),
    element(
      "tbody",
      {},
      rows.map((cells) => line("td", cells)),
    ),
  );
  return element("div", { className: "grid", tabIndex: 0, role: "group", ariaLabel: label }, table);
}

/**
 * Previous and Next, for results that are paged by token.
 * @param {() => unknown} onTurn
 */
export function pager(onTurn) {
  /** That of each page up to this one. @type {(string | undefined)[]} */
  let tokens = [undefined];
  /** @type {string | undefined} */
  let nextToken;
  const previous = button("Previous", () => tokens.length > 1 && (tokens.pop(), turn()));
  const next = button("Next", () => nextToken && (tokens.push(nextToken), turn()));
  const label = element("span", { className: "note" });
  const turn = () => ((nextToken = undefined), onTurn());
  return {
    element: element("nav", { className: "bar", ariaLabel: "Pages" }, previous, label, next),
    token: () => tokens.at(-1),
    rewind: () => void (tokens = [undefined]),
    /** @param {string | undefined} token Of the page after the one that is now shown. */
    show(token) {
      nextToken = token;
      label.textContent = `Page ${tokens.length}`;
      previous.ariaDisabled = String(tokens.length === 1);
      next.ariaDisabled = String(!token);
    },
  };
}

/**
 * Gives a function that starts a turn, so that a slow answer does not replace a newer one.
 * @returns {() => () => boolean} The inner function tells whether the turn is still the latest.
 */
export function turns() {
  let latest = 0;
  return () => {
    const own = ++latest;
    return () => own === latest;
  };
}
