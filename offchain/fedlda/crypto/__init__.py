"""Keys, commitments, tags, sealing and content addresses, on vetted primitives."""
