// Where a peer that lives in memory keeps its index between visits: one file of JSON on OPFS.

const file = async () =>
  (await navigator.storage.getDirectory()).getFileHandle("index.json", { create: true });

/** Saves nothing if the JSON is longer than a string can be. @param {unknown} index @returns {Promise<void>} */
export async function save(index) {
  let json;
  try {
    json = JSON.stringify(index);
  } catch (error) {
    if (error instanceof RangeError) return;
    throw error;
  }
  const stream = await (await file()).createWritable();
  await stream.write(json);
  await stream.close();
}

/** @returns {Promise<string>} Empty if nothing was saved. */
export const saved = async () => (await (await file()).getFile()).text();
