"""The worker: an executor on another machine, with its own copies of projects."""
