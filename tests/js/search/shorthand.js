// Apart from support.js, so that using these installs no package.

export const EVERYTHING = { matchAll: {} };
export const match = (text, field = "text", options) => ({ match: { field, text, ...options } });
export const indexOf = (fields) => ({ searchIndexes: { main: { fields } } });
