name: kepler
kind: workflow
description: Recovers Kepler's third law from the planets' orbits.
nodes:
  - name: config
    run: nodes:config
    params: {expected: 1.5, tolerance: 0.01, leave_out: []}
    outputs: [leave_out, target]
  - name: fetch
    run: nodes:fetch
    inputs: {leave_out: config.leave_out}
    outputs: [orbits]
  - name: analyze
    run: nodes:analyze
    inputs: {orbits: fetch.orbits}
    outputs: [fit]
  - name: evaluate
    run: nodes:evaluate
    inputs: {fit: analyze.fit, target: config.target}
    outputs: [verdict]
result: evaluate.verdict
present: nodes:present
