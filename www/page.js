// What the front page and the field app share.

export const STATES = {
  connecting: "Connecting",
  syncing: "Syncing",
  idle: "In sync",
  offline: "No connection",
  needsAuth: "No valid token",
  error: "Failed",
  stopped: "Stopped",
};

/** @type {(parent: ParentNode, selector: string) => HTMLElement} */
export const find = (parent, selector) => /** @type {HTMLElement} */ (parent.querySelector(selector));
/** @type {(parent: ParentNode, name: string) => HTMLInputElement} */
export const control = (parent, name) => /** @type {HTMLInputElement} */ (find(parent, `[name="${name}"]`));

/**
 * @param {string} id Of a template.
 * @returns {HTMLElement}
 */
export function copyOf(id) {
  const { content } = /** @type {HTMLTemplateElement} */ (document.getElementById(id));
  return /** @type {HTMLElement} */ (document.importNode(content, true).firstElementChild);
}

/**
 * Shows items in a list whose order never changes. An item keeps its element, and so the keyboard's focus.
 * @template {{ id: string | number }} T
 * @param {HTMLElement} list
 * @param {HTMLElement} heir Gets the focus of an item that goes.
 * @param {(item: T) => { element: HTMLElement, update?: (item: T) => void }} create
 * @returns {(items: T[]) => void}
 */
export function listView(list, heir, create) {
  /** @type {Map<string | number, ReturnType<typeof create>>} */
  const views = new Map();
  return (items) => {
    const ids = new Set(items.map(({ id }) => id));
    for (const [id, { element }] of views) {
      if (ids.has(id)) continue;
      if (element.contains(document.activeElement)) heir.focus();
      element.remove();
      views.delete(id);
    }
    items.forEach((item, at) => {
      const view = views.get(item.id) ?? create(item);
      if (!views.has(item.id)) list.insertBefore(view.element, list.children[at] ?? null);
      views.set(item.id, view);
      view.update?.(item);
    });
  };
}
