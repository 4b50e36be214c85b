"""Tables, the engine and stored blobs."""
