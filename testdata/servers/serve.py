"""The helper that Python fixtures share."""

import json
import sys


def serve(*names: str) -> None:
    """Speak MCP on stdio, offering a tool for each name."""
    tools = [{"name": name, "description": "Counts words.", "inputSchema": {"type": "object"}} for name in names]
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "fixture", "version": "0"},
        },
        "tools/list": {"tools": tools},
    }
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        reply: dict[str, object] = {"error": {"code": -32601, "message": "Method not found"}}
        if request["method"] in results:
            reply = {"result": results[request["method"]]}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
