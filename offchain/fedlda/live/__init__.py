"""The initiator's service: it keeps a live job open, and scores applicants over HTTP."""
