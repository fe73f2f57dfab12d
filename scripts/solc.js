#!/usr/bin/env node
// Gives npm's solc the two calls that py-solc-x makes of a native compiler.
import fs from "node:fs";
import solc from "solc";

process.stdout.write(
  process.argv.includes("--version")
    ? `Version: ${solc.version()}\n`
    : solc.compile(fs.readFileSync(0, "utf8")),
);
