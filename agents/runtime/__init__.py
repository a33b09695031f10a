"""The built-in agent loop, its transcript, and the journal interface that it calls."""
