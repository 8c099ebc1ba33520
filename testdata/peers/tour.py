"""Tours server-everything with the Python SDK's client, and prints all that came.

usage: tour.py COMMAND...
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters, types
from pydantic import BaseModel


def show(label: str, value: BaseModel) -> None:
    print(label, value.model_dump_json(by_alias=True, exclude_none=True))


async def sample(context: object, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
    show("sampling", params)
    return types.CreateMessageResult(model="none", role="assistant", content=types.TextContent(text="sampled"))


async def step(progress: float, total: float | None, message: str | None) -> None:
    if progress != total:  # the last step races with the result
        print("progress", progress, total, message)


async def main(command: str, *args: str) -> None:
    server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
    async with Client(server, sampling_callback=sample) as client:
        print("instructions", repr(client.instructions))
        show("echo", await client.call_tool("echo", {"message": "Łódź, before any listing"}))
        show("tools", await client.list_tools())
        show("prompts", await client.list_prompts())
        show("templates", await client.list_resource_templates())
        resources = await client.list_resources()
        show("resources", resources)
        show("read", await client.read_resource(resources.resources[0].uri))
        show("prompt", await client.get_prompt("simple-prompt"))
        show("image", await client.call_tool("get-tiny-image", {}))
        show("sampled", await client.call_tool("trigger-sampling-request", {"prompt": "Say something"}))
        steps = {"duration": 1, "steps": 4}
        show("long", await client.call_tool("trigger-long-running-operation", steps, progress_callback=step))


asyncio.run(main(*sys.argv[1:]))
