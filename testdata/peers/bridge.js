// Serves a stdio server over Streamable HTTP on loopback, with one process for each session.
// usage: bridge.js PORT COMMAND...
const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");

const [port, command, ...args] = process.argv.slice(2);
const sessions = new Map();

async function open() {
  const inner = new StdioClientTransport({ command, args, env: process.env });
  const outer = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, outer),
  });
  let call; // what a server says unasked goes on the stream of the call in progress
  outer.onmessage = (message) => {
    if (message.method === "tools/call") call = message.id;
    inner.send(message);
  };
  inner.onmessage = (message) => {
    if (!message.method && message.id === call) call = undefined;
    outer.send(message, message.method ? { relatedRequestId: call } : {}).catch(() => {});
  };
  outer.onclose = () => inner.close();
  await inner.start();
  return outer;
}

createServer(async (request, response) => {
  const session = sessions.get(request.headers["mcp-session-id"]) ?? (await open());
  await session.handleRequest(request, response);
}).listen(port, "127.0.0.1");
