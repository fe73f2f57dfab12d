"""Sealed payloads in a folder or on IPFS."""
