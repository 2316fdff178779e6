"""Two releases of a tool server, and the contract between them."""

import json

STRING, BOOLEAN, NUMBER = {"type": "string"}, {"type": "boolean"}, {"type": "number"}


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def tool(name, gives=None, **takes):
    listed = {"name": name, "description": "A tool.", "inputSchema": {"type": "object", "properties": takes}}
    return listed | ({"outputSchema": gives} if gives else {})


def marked(header):
    return STRING | {"x-mcp-header": header}


OLD = [
    tool("wait", seconds=NUMBER, text=STRING),
    tool("comments", ticket=NUMBER),
    tool("find", closed(hits=NUMBER), city=marked("City")),
    tool("purge", closed(count=NUMBER), path=STRING, dry_run=BOOLEAN),
]
NEW = [
    tool("wait", seconds=NUMBER, text=STRING),
    tool("ticket_read", ticket=NUMBER, part=STRING),
    tool("find", closed(hits=NUMBER, took=NUMBER), place=marked("Place")),
    tool("purge", closed(removed=NUMBER), path=STRING, simulate=BOOLEAN, spare=NUMBER),
]
LISTS = {"old": OLD, "new": NEW}
RESULTS = {
    "old": {"find": {"hits": 4}, "purge": {"count": 3}},
    "new": {"find": {"hits": 4, "took": 9}, "purge": {"removed": 3}},
}

VERSIONS = """
format = 3

[[version]]
name = "old"
tools = "old.json"

[[version]]
name = "new"
tools = "new.json"
"""
CONTRACT = f"""{VERSIONS}
[[version.tool]]
name = "purge"
changes = [
  {{ rename = "input.dry_run", to = "input.simulate" }},
  {{ add = "input.spare", default = 0 }},
  {{ rename = "result.count", to = "result.removed" }},
]

[[version.tool]]
name = "find"
changes = [{{ rename = "input.city", to = "input.place" }}]

[[version.tool]]
name = "ticket_read"
was = "comments"
with = {{ part = "comments" }}
"""


def snapshots(lists=LISTS):
    return {f"{name}.json": json.dumps({"tools": tools}).encode() for name, tools in lists.items()}


def write_contract(folder, contract=CONTRACT, lists=LISTS):
    for name, text in snapshots(lists).items():
        (folder / name).write_bytes(text)
    (folder / "contract.toml").write_text(contract)
    return folder / "contract.toml"
