"""Small modules that know nothing about agents, runs or chats."""
