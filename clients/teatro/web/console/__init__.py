"""The server's half of the console: a chat whose front end is a browser tab."""
