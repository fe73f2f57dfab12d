module.exports = { istanbulFolder: "build/coverage", istanbulReporter: ["text", "json-summary"] };
