"""Every change to a run's state, except the steps that the journal writes."""
