"""The tests of MCP that need outside programs. The others are in tests/proxy/tool_hop/mcp and tests/shims/mcp.

sdk_server        two releases on the official Python SDK; sdk_client.py and sdk_client.cjs call them
stage             those programs behind HAProxy
test_rollout      official clients and servers behind HAProxy, while replicas are replaced: `make e2e`
test_conformance  the official conformance suite, directly and through a sidecar: `make mcp-conformance`
"""
