"""Makes a script smaller while it keeps its finding. Edits are guesses from the syntax alone: a cell judges each."""
