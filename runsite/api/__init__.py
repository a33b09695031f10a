"""What every app's REST API shares: authentication, errors, fields, pagination, the base viewset and the schema."""
