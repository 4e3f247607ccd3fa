"""What runs inside Hermes: the slash commands and the call log."""
