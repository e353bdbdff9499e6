"""The use cases that the front ends share."""
