"use client";

import { createElement, useEffect, useState } from "react";
import * as small from "tabletide";
import * as full from "tabletide/full";
import { useQuery } from "tabletide/react";

import { tables, visitBoth } from "../visit.js";

export default function Page() {
  const [{ page, db }, setVisited] = useState({});
  useEffect(() => {
    visitBoth(small, full, "page").then(async (page) =>
      setVisited({ page, db: await small.open("page-small", { tables }) }),
    );
  }, []);
  const { status, rows } = useQuery(() => db?.table("visits").query(), [db]);
  if (!rows) return createElement("p", null, status);
  return createElement("output", null, JSON.stringify({ page, ids: rows.map(({ id }) => id) }));
}
