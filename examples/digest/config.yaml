name: digest
kind: workflow
description: Code counts, an agent writes, and a person approves.
nodes:
  - name: teams
    run: nodes:teams
    outputs: [tickets]
  - name: count
    run: nodes:count
    inputs: {tickets: teams.tickets}
    each: tickets
    outputs: [figures]
  - name: write
    agent: general
    inputs: {figures: count.figures}
    goal: "Write two sentences for the weekly digest from these ticket figures: {figures}"
  - name: review
    run: nodes:review
    inputs: {text: write.answer}
    outputs: [text, approved]
  - name: publish
    run: nodes:publish
    when: review.approved
    inputs: {text: review.text}
    outputs: [text]
result: publish.text
