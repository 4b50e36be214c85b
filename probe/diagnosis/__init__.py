"""From a red cell to a fix: repro scripts, workarounds, and submodules captured alone."""
