"""What every process needs to start and run: the actor base, Teatro's home, the log and errors."""
