"""Studies: runs in which a team of agents tests hypotheses, stores evaluations and writes a notebook."""
