"""What clients and the MCP host share. None of it imports the MCP SDK, and a task with no server imports none of it."""
