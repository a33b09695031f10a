name: can
kind: study
description: Finds the drinks can with the least metal.
# A scripted model, so that it runs offline.
# For a real one, delete the next line, or replace it with `model: NAME`.
model_function: scripted:model
evaluator: evaluator:evaluate
objective:
  column: area
  direction: minimize
  feasible: feasible
  unit_label: cm²
  lines: {known optimum: 268.424}  # 2π·3.3² + 2·330/3.3
funnel: [holds, fits_hand, fits_shelf]
roles:
  explorer:
    description: Samples designs widely, to see what matters.
    tools: [calculator]
  optimizer:
    description: Refines a promising design, or tries to beat it.
    instructions: Work out the least height that holds the volume before you evaluate a radius.
    tools: [calculator]
slots: 2
limits: {time: 20m}
