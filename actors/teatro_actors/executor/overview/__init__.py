"""The overview in a task's first message, which saves the model the requests of finding its way around."""
