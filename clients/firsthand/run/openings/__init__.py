"""The ways through the sandbox's wall that a user asks for: finding them, opening them, and recording them."""
