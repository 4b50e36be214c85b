"""Compiles inductor's kernels on behalf of cells, and keeps them for later ones. No cell can write to what is kept."""
