"""Reports what a task here would use, and whether it works."""
