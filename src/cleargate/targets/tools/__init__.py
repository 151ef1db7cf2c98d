"""An agent's tools: Python functions and MCP servers. They always run live."""
