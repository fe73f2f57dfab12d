#!/usr/bin/env node
// Gives npm's solc the two calls that py-solc-x makes of a native compiler.
const fs = require("node:fs");
const solc = require("solc");

process.stdout.write(
  process.argv.includes("--version")
    ? `Version: ${solc.version()}\n`
    : solc.compile(fs.readFileSync(0, "utf8")),
);
