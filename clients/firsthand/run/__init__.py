"""`firsthand run`: launching a command, the sandbox around it, and the witnesses."""
