"""One conversation model and its slash commands, for the chat, the console and ACP."""
