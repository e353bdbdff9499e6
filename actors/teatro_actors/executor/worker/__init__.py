"""Runs a worker, which is an executor on another machine with its own copies of projects."""
