"""Shows finished runs: the reader of their folders, the report and the video."""
