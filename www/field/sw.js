// Serves the app from a cache, so that it starts at once with a poor connection or none.

const CACHE = "field-app";
const FILES = [
  "./",
  "field.css",
  "main.js",
  "details.js",
  "store.js",
  "manifest.webmanifest",
  "icon.svg",
  "icon-192.png",
  "icon-512.png",
  "../jobs.js",
  "../page.js",
  "../tables.json",
  "../tabletide/browser.js",
  "../tabletide/tabletide.wasm",
].map((path) => new URL(path, location.href).href);

/** `addAll` stores all or nothing, so a script never meets another release's engine. */
async function download() {
  const cache = await caches.open(CACHE);
  await cache.addAll(FILES.map((url) => new Request(url, { cache: "no-cache" })));
}

/** @type {(url: string, request: Request) => Promise<Response>} */
const answer = async (url, request) => (await caches.match(url, { cacheName: CACHE })) ?? fetch(request);

addEventListener("install", (event) => event.waitUntil(download()));

// The page asks once it has loaded, and the next start has the new files. Offline, the old ones stay.
addEventListener("message", (event) => event.waitUntil(download().catch(() => {})));

addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  const url = origin + pathname.replace(/index\.html$/, "");
  if (FILES.includes(url)) event.respondWith(answer(url, event.request));
});
