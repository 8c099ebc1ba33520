// Tours server-everything with the TypeScript SDK's client, and prints all that came.
// usage: tour.js COMMAND...
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { CreateMessageRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const show = (label, value) => console.log(label, JSON.stringify(value));

async function main([command, ...args]) {
  const client = new Client({ name: "tour", version: "1" }, { capabilities: { sampling: {}, elicitation: {} } });
  client.setRequestHandler(CreateMessageRequestSchema, (request) => {
    show("sampling", request.params);
    return { model: "none", role: "assistant", content: { type: "text", text: "sampled" } };
  });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const call = async (name, values, options) =>
    show(name, await client.callTool({ name, arguments: values }, undefined, options));
  show("instructions", client.getInstructions());
  await call("echo", { message: "Łódź, before any listing" });
  show("tools", await client.listTools());
  show("prompts", await client.listPrompts());
  show("templates", await client.listResourceTemplates());
  const { resources } = await client.listResources();
  show("resources", resources);
  show("read", await client.readResource({ uri: resources[0].uri }));
  show("prompt", await client.getPrompt({ name: "simple-prompt" }));
  await call("get-tiny-image", {});
  await call("get-structured-content", { location: "Chicago" });
  await call("trigger-sampling-request", { prompt: "Say something" });
  // The SDK drops a last step that arrives together with the result.
  const onprogress = (step) => step.progress < step.total && show("progress", step);
  await call("trigger-long-running-operation", { duration: 1, steps: 4 }, { onprogress });
  await client.close();
}

main(process.argv.slice(2));
