// What webpack's command line does when given an entry and no configuration file.

const webpack = require(process.argv[2]);

webpack({ mode: "production", entry: "./main.js" }, (error, stats) => {
  if (error || stats.hasErrors()) throw error ?? new Error(stats.toString("errors-only"));
});
