"""Finds secrets, swaps them for placeholders and puts them back. The kernel never imports this package."""
