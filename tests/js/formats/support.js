import { fileURLToPath } from "node:url";

import { importFullInNode, serveSite } from "../support/site.js";

export const tabletide = await importFullInNode();

export const SERVER_FLAGS = ["--dev", "--test-clock", "--cors-origin", "*"];

export const folderOf = (format) => fileURLToPath(new URL(`format-${format}`, import.meta.url));

export const sign = (server, terms) => tabletide.signSas({ ...server.owner, ...terms });

/** What a device needs to sync. */
export async function linkTo(server) {
  const terms = { table: "shared", partition: "north", permissions: "raud", expiresInSeconds: 600 };
  return { url: server.url, token: await sign(server, terms) };
}

/** Calls a function of page.js, on an origin that has stored nothing yet. */
export async function inPage(profile, name, argument) {
  const site = await serveSite();
  try {
    const page = await profile.tab(site.url);
    const call = async ([name, argument]) => (await import("/tests/formats/page.js"))[name](argument);
    return await page.evaluate(call, [name, argument]);
  } finally {
    site.close();
  }
}
