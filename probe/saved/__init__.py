"""Programs as files: keeping the one that a cell has judged, and checking one that was saved before."""
