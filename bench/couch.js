// A local server for PouchDB to replicate with. It takes its folder, and tells its parent its port.

import express from "express";
import expressPouchDB from "express-pouchdb";
import PouchDB from "pouchdb";

const app = express();
app.use((request, response, next) => {
  response.set({
    "access-control-allow-origin": request.headers.origin ?? "*",
    "access-control-allow-credentials": "true",
    "access-control-allow-methods": "GET,PUT,POST",
    "access-control-allow-headers": "content-type",
    "access-control-max-age": "7200",
  });
  return request.method === "OPTIONS" ? response.end() : next();
});
app.use(expressPouchDB(PouchDB.defaults({ prefix: `${process.argv[2]}/` }), { mode: "minimumForPouchDB" }));
const server = app.listen(0, "127.0.0.1", () => process.send(server.address().port));
process.on("disconnect", () => process.exit());
