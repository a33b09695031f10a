"""Pages for conversations, and the start dialog."""
