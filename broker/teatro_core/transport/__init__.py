"""The sockets between processes and machines, and the keys of peers."""
