"""Pages for wallets and usage."""
