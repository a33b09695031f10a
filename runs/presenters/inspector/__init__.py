"""The tabs of the inspector, which opens beside a run's page or its conversation."""
