"""A server on Python's `mcp` 1.9.0, which dies of a method that it does not know.

Usage: parcels.py stdio|sse|streamable-http [PORT [stateless]]
"""

import sys
from importlib import import_module

# The type check sees the current `mcp`, where this module is not the same.
fastmcp = import_module("mcp.server.fastmcp")
transport, *options = sys.argv[1:]
mcp = fastmcp.FastMCP(
    "parcels",
    host="127.0.0.1",
    port=int(options[0]) if options else 0,
    stateless_http="stateless" in options,
)


def next_parcel(number: int) -> int:
    """Give the number of the parcel after this one."""
    if number < 0:
        raise ValueError("No parcel has a negative number.")
    return number + 1


mcp.add_tool(next_parcel)
mcp.run(transport=transport)
