"""The Timeline and Logs tabs, which every kind of run has."""
