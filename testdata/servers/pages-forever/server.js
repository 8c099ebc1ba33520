const { serve, tool } = require("./serve");

let page = 0;
serve([], { "tools/list": () => ({ tools: [tool(`tool_${++page}`, "One of very many.")], nextCursor: String(page) }) });
