"""Runs live sessions: it feeds the loop, and carries out what the loop asks for."""
