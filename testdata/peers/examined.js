// A stdio server with the tools, prompts and resources that the conformance suite's scenarios call for.
const { setTimeout: pause } = require("node:timers/promises");
const { Server } = require("@modelcontextprotocol/sdk/server/index.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const types = require("@modelcontextprotocol/sdk/types.js");

const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
const server = new Server({ name: "examined", version: "1" }, { capabilities });

const data = Buffer.from("inert").toString("base64");
const text = (words) => ({ type: "text", text: words });
const image = { type: "image", mimeType: "image/png", data };
const embedded = (uri = "test://embedded") =>
  ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "x" } });
const elicit = async (properties) =>
  [text(JSON.stringify(await server.elicitInput({ message: "?", requestedSchema: { type: "object", properties } })))];
const inSteps = async (say) => {
  for (const step of [0, 50, 100]) await Promise.all([say(step), pause(50)]);
  return [text("done")];
};
const titled = [{ const: "a", title: "A" }, { const: "b", title: "B" }];
const choice = { type: "string", enum: ["a", "b"] };

const tools = {
  test_simple_text: () => [text("simple")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", mimeType: "audio/wav", data }],
  test_embedded_resource: () => [embedded()],
  test_multiple_content_types: () => [text("mixed"), image, embedded()],
  test_error_handling: () => [text("failed on purpose")],
  test_tool_with_logging: () => inSteps((step) => server.sendLoggingMessage({ level: "info", data: `at ${step}` })),
  test_tool_with_progress: ({ _meta }) => inSteps((progress) =>
    server.notification({ method: "notifications/progress", params: { ..._meta, progress, total: 100 } })),
  test_sampling: async () =>
    [(await server.createMessage({ messages: [{ role: "user", content: text("?") }], maxTokens: 9 })).content],
  test_elicitation: () => elicit({ username: { type: "string" }, email: { type: "string" } }),
  test_elicitation_sep1034_defaults: () => elicit({
    name: { type: "string", default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  }),
  test_elicitation_sep1330_enums: () => elicit({
    untitledSingle: choice,
    titledSingle: { type: "string", oneOf: titled },
    legacyEnum: { ...choice, enumNames: ["A", "B"] },
    untitledMulti: { type: "array", items: choice },
    titledMulti: { type: "array", items: { anyOf: titled } },
  }).catch(() => [text("another choice was made")]),
};
const prompts = {
  test_simple_prompt: () => text("simple"),
  test_prompt_with_arguments: ({ arg1, arg2 }) => text(`${arg1} ${arg2}`),
  test_prompt_with_embedded_resource: ({ resourceUri }) => embedded(resourceUri),
  test_prompt_with_image: () => image,
};
const described = (name) => ({ name, description: "Gives a fixed answer." });

for (const [request, answer] of Object.entries({
  ListTools: () => ({ tools: Object.keys(tools).map((n) => ({ ...described(n), inputSchema: { type: "object" } })) }),
  CallTool: async (call) => ({ content: await tools[call.name](call), isError: call.name === "test_error_handling" }),
  ListPrompts: () => ({ prompts: Object.keys(prompts).map(described) }),
  GetPrompt: (asked) => ({ messages: [{ role: "user", content: prompts[asked.name](asked.arguments) }] }),
  ListResources: () => ({ resources: [{ uri: "test://static-text", ...described("text") }] }),
  ListResourceTemplates: () => ({ resourceTemplates: [{ uriTemplate: "test://template/{id}/data", name: "data" }] }),
  ReadResource: ({ uri }) =>
    ({ contents: [{ uri, mimeType: "text/plain", ...(uri.endsWith("binary") ? { blob: data } : { text: uri }) }] }),
  Subscribe: () => ({}),
  Unsubscribe: () => ({}),
  Complete: () => ({ completion: { values: [] } }),
})) {
  server.setRequestHandler(types[request + "RequestSchema"], ({ params }) => answer(params));
}
server.connect(new StdioServerTransport());
