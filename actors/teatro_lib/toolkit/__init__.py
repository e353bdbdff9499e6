"""What a tool and a tool host are built from."""
