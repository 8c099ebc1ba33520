"""The client that the conformance suite examines. It uses all that a server lists.

usage: examinee.py [MCPSONDE] URL

Given the program, it goes through a guard whose lock file holds the server with no tool.
"""

import asyncio
import contextlib
import json
import os
import sys
import tempfile

from mcp import Client, StdioServerParameters, types

EXAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


async def accept_defaults(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    if not isinstance(params, types.ElicitRequestFormParams):
        return types.ElicitResult(action="decline")
    fields = params.requested_schema.get("properties", {})
    content = {name: field["default"] for name, field in fields.items() if "default" in field}
    return types.ElicitResult(action="accept", content=content)


async def use(client: Client) -> None:
    asked = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls")
    calls = [(call["name"], call["arguments"]) for call in asked or []]
    with contextlib.suppress(Exception):
        for tool in (await client.list_tools()).tools:
            fields = tool.input_schema.get("properties", {})
            if not asked:
                calls.append((tool.name, {name: EXAMPLES.get(f.get("type")) for name, f in fields.items()}))
    for name, arguments in calls:
        with contextlib.suppress(Exception):
            await client.call_tool(name, arguments)
    with contextlib.suppress(Exception):
        for resource in (await client.list_resources()).resources:
            await client.read_resource(resource.uri)
    with contextlib.suppress(Exception):
        for prompt in (await client.list_prompts()).prompts:
            await client.get_prompt(prompt.name)


async def main(guard: list[str], url: str) -> None:
    with tempfile.NamedTemporaryFile("w") as lock:
        json.dump({"lock_version": 1, "servers": [{"target": url, "server": url, "manifest": {"tools": []}}]}, lock)
        lock.flush()
        server: str | StdioServerParameters = url
        if guard:
            server = StdioServerParameters(command=guard[0], args=["guard", "--lock", lock.name, url])
        mode = "auto" if os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"] >= "2026" else "legacy"
        async with Client(server, mode=mode, elicitation_callback=accept_defaults, read_timeout_seconds=10) as client:
            await use(client)


asyncio.run(main(sys.argv[1:-1], sys.argv[-1]))
