"""Runs as the cards, timelines and graphs that pages, the API and the admin console show."""
