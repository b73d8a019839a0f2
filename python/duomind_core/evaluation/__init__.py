"""Many runs, and what they add up to."""
