"""An HTTP service that tells gateways and scripts whether a topic's budget has room."""
