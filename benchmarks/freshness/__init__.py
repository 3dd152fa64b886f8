"""How old records get under overload: with no throttle, with an on/off switch, and with Guardian."""
