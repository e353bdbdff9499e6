"""Answers a line that is written for another agent with the form that Teatro has for it."""
