"""The MCP server: the loop as tools for a coding agent, which is called the host here."""
