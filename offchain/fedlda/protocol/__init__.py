"""The protocol's steps, from values to values. Read them in this order, as docs/protocol.md does.

    join          each member's key
    masks         seeds and pair secrets, which give R and Z
    holdout       the initiator's choice of held-out rows
    matching      Tags and Match
    preparation   from encoded rows to F
    folds         K
    shapes        n, c and each d
    guards        the refusals
    labels        S, P, L and the T_t
    proofs        A, J, Q, T, D, M, N and the three checks
    sums          the message of Submit
    submit        E, U, V, G, C and B
    unmask        the masks cancel, and everything is checked
    protection    the envelope and the noise
    solve         W and the contributions
    publish       who is told what
    reduce        W as a model
    parts         the participants' parts, in bands or as a sum
    listing       in scoring, each participant's entries
    lookup        the answers, and the statement
    asking        a live job's requests

A step uses only those above it. import-linter holds them to that.
"""
