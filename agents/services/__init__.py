"""Every change to agents, their drafts and their grants."""
