"""List a server's tools with the official Python SDK's client, and print them as JSON.

usage: sdk_client.py SITE REVISION COMMAND...

SITE is the folder in which the SDK is installed. A server that speaks an older REVISION
of the protocol is not asked for discovery, which some die of.
"""

import asyncio
import json
import os
import site
import sys

site.addsitedir(sys.argv[1])

from mcp import Client, StdioServerParameters  # noqa: E402


async def record(revision: str, command: list[str]) -> None:
    """Print every page of the server's tools as one array, with the fields that it sent."""
    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    async with Client(server, mode="auto" if revision >= "2026" else "legacy") as client:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
    print(json.dumps({"tools": [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in tools]}))


asyncio.run(record(sys.argv[2], sys.argv[3:]))
