"""Messages, and the ways they travel."""
