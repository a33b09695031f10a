"""Text that attempts Slack, HTML and email header injection."""

INJECTION_TEXT = "<!channel> <b>&\r\nBcc: someone@example.com"
