name: with-crewai
kind: python
entry: app:chat
