name: helpdesk
kind: python
entry: app:chat
description: Five patterns, as plain Python.
instructions: You work at the help desk of a kitchenware shop. Be brief.
limits: {steps: 12}
