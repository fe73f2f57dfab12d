const { TASK_COMPILE_SOLIDITY_GET_SOLC_BUILD } = require("hardhat/builtin-tasks/task-names");
const { subtask } = require("hardhat/config");
require("@nomicfoundation/hardhat-ethers");
require("@nomicfoundation/hardhat-chai-matchers");
require("solidity-coverage");

const { version } = require("solc/package.json");

// The compiler comes from npm, pinned by the lock file, so nothing is downloaded at build time.
subtask(TASK_COMPILE_SOLIDITY_GET_SOLC_BUILD, async () => ({
  compilerPath: require.resolve("solc/soljson.js"),
  isSolcJs: true,
  version,
  longVersion: version,
}));

module.exports = {
  solidity: { version, settings: require("./contracts/settings.json") },
  paths: { tests: "tests/contract", cache: "build/hardhat-cache", artifacts: "build/hardhat" },
};
