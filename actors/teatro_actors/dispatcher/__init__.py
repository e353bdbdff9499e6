"""Places tasks on workers, queues their calls, and keeps their files in step with the project."""
