"""Git, as the executor, the gate and the clients all need it."""
