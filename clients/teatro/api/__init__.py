"""The public clients. They stand above the services, and load each one when it is first used."""
