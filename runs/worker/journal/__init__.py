"""Committing steps, events and charges to Postgres in batches."""
