"""Workers, from the user's side: starting one, listing them, and spreading a list of items over them."""
