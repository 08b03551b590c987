export const tables = { visits: { key: { site: "string", id: "integer" } } };

/** Adds a row to those of earlier visits, and reads it back. SQL tells the two engines apart. */
export async function visit({ open }, name, options) {
  const db = await open(name, { tables, ...options });
  const visits = db.table("visits");
  const key = { site: "home", id: (await visits.query().count()) + 1 };
  await visits.put({ ...key, note: `visit ${key.id}` });
  const { note } = await visits.get(key);
  const counted = await db.sql("SELECT count(*) AS n FROM visits").then(
    ([{ n }]) => `SQL counts ${n}`,
    ({ code }) => `SQL is ${code}`,
  );
  await db.close();
  return `${note}, ${counted}`;
}

export const visitBoth = (small, full, name, options) =>
  Promise.all([visit(small, `${name}-small`, options), visit(full, `${name}-full`, options)]).catch(String);

/** What `visitBoth` gives the `n`th time. */
export const expected = (n) => [`visit ${n}, SQL is InvalidArgument`, `visit ${n}, SQL counts ${n}`];
