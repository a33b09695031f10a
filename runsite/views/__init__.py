"""Pages and endpoints that belong to no app."""
