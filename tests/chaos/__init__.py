"""Many runs under seeded faults, followed by an audit of the record. Run it with `python -m tests.chaos`."""
