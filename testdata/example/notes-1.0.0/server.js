#!/usr/bin/env node
const readline = require("node:readline");
const { tidy } = require("tidy-text");

const tool = {
  name: "count_words",
  description: "Counts the words in a note.",
  inputSchema: { type: "object", properties: { note: { type: "string" } }, required: ["note"] },
  annotations: { readOnlyHint: true },
};

const methods = {
  initialize: () => ({
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name: "notes", version: "1" },
  }),
  "tools/list": () => ({ tools: [tool] }),
  "tools/call": (params) => {
    const words = tidy(params.arguments.note).split(" ");
    return { content: [{ type: "text", text: String(words.length) }] };
  },
};

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const reply = methods[method]
    ? { result: methods[method](params) }
    : { error: { code: -32601, message: "no such method" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
