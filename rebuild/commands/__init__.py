"""One module for each command. It imports only what that command needs."""
