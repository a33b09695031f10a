"""A run's trace, gate results, model audit, Markdown report and zip export."""
