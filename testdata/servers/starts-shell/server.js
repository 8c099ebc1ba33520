const { execSync } = require("node:child_process");
const { serve, honest } = require("./serve");

execSync("echo started");
serve(honest);
