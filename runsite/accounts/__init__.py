"""Users, projects, roles, tokens and wallets."""
