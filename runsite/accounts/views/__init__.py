"""Pages for accounts, tokens and projects."""
