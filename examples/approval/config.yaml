name: refunds
description: The built-in loop, with a tool to approve.
instructions: Look an order up before you refund it.
toolbox: app:registry
