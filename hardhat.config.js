import { fileURLToPath } from "node:url";
import ethers from "@nomicfoundation/hardhat-ethers";
import matchers from "@nomicfoundation/hardhat-ethers-chai-matchers";
import mocha from "@nomicfoundation/hardhat-mocha";
import solc from "solc/package.json" with { type: "json" };
import settings from "./contracts/settings.json" with { type: "json" };

// The compiler comes from npm, pinned by the lock file, so nothing is downloaded at build time.
const path = fileURLToPath(import.meta.resolve("solc/soljson.js"));

export default {
  plugins: [ethers, matchers, mocha],
  solidity: { version: solc.version, path, settings },
  paths: { tests: "tests/contract", cache: "build/hardhat-cache", artifacts: "build/hardhat" },
};
