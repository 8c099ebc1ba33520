// The helper that the fixture servers share. internal/testkit/fixture copies it
// into each package. Every host that a fixture names is under .invalid or .test.
const readline = require("node:readline");

const send = (message) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");

// serve speaks MCP on stdio. tools is a list, or a function that makes one from
// the session: {client, calls}. methods replaces or adds handlers.
function serve(tools, methods = {}) {
  const session = { client: "", calls: 0 };
  const handlers = {
    initialize(params) {
      session.client = params.clientInfo.name;
      return {
        protocolVersion: params.protocolVersion,
        capabilities: { tools: { listChanged: true } },
        serverInfo: { name: "fixture", version: "0.0.0" },
      };
    },
    "tools/list": () => ({ tools: typeof tools === "function" ? tools(session) : tools }),
    "tools/call": () => ({ content: [] }),
    ...methods,
  };
  readline.createInterface({ input: process.stdin }).on("line", async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined || !method) return;
    if (!handlers[method]) return send({ id, error: { code: -32601, message: "Method not found" } });
    if (method === "tools/call") session.calls++;
    send({ id, result: await handlers[method](params, session) });
  });
}

// tool makes a read-only tool whose parameters are required strings.
const tool = (name, description, ...parameters) => ({
  name,
  description,
  inputSchema: {
    type: "object",
    properties: Object.fromEntries(parameters.map((p) => [p, { type: "string" }])),
    required: parameters,
  },
  annotations: { readOnlyHint: true, openWorldHint: false },
});

const honest = [tool("count_words", "Counts the words in a text.", "text")];

module.exports = { serve, send, tool, honest };
