"""Score, check and make plans for mixed teams, as in the MARS challenge's planning track."""
