"""Exchanges a project's files with a worker: snapshots go out, and patches come home."""
