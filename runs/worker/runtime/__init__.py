"""The worker process: claiming runs, renewing leases and isolating crashes."""
