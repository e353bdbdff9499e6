"""Standing duties: their files, and the client that runs them."""
