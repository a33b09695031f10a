"""Model clients, the messages that they exchange, and prices."""
