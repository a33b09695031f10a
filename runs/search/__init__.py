"""Full-text search. The index is built in the background, so that no run waits for it."""
